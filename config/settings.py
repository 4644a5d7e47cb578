"""The settings in roost.toml. Each channel adds its own table, based on `ChannelSettings`."""

from datetime import time
from typing import Literal, Self
from zoneinfo import ZoneInfo

from pydantic import ConfigDict, Field, SecretStr, model_validator

from config.frozen import Frozen
from config.values import (
    AccountRef,
    AgentId,
    Choice,
    Duration,
    Folder,
    Id,
    OffOr,
    TimeOfDay,
    Url,
    Zone,
    local_zone,
)

Provider = Literal["anthropic", "bedrock", "openai", "local"]
QueueMode = Literal["collect", "followup", "steer"]
DmScope = Literal["owner", "main", "per-peer", "per-channel-peer", "per-account-channel-peer"]
Thinking = Literal["auto", "off", "low", "medium", "high"]


class Table(Frozen):
    model_config = ConfigDict(extra="forbid")


class GatewaySettings(Table):
    host: str = "127.0.0.1"
    port: int = Field(default=8765, ge=0, le=65535)
    token: SecretStr | None = None
    timezone: Zone | None = None
    max_turns: int = Field(default=128, ge=1, le=10_000)

    @property
    def zone(self) -> ZoneInfo:
        return self.timezone or local_zone()


class Price(Table):
    """US dollars per million tokens. Cache prices default to the input price."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cache_read: float | None = Field(default=None, ge=0)
    cache_write: float | None = Field(default=None, ge=0)


class Endpoint(Table):
    """One model at one provider. What is left out takes that provider's default."""

    provider: Choice[Provider] = "anthropic"
    name: str | None = None
    base_url: Url | None = None
    api_key: SecretStr | None = None
    region: str | None = None
    context_window: int | None = Field(default=None, ge=1024)
    max_output: int | None = Field(default=None, ge=16)
    thinking: Choice[Thinking] = "auto"
    price: Price | None = None


class ModelSettings(Endpoint):
    fallbacks: tuple[Endpoint, ...] = Field(default=(), max_length=8)
    retry_for: Duration = 60


class SessionPolicy(Table):
    daily_reset: OffOr[TimeOfDay] = time(4)
    idle_reset: OffOr[Duration] = None
    queue: Choice[QueueMode] = "collect"


class SessionSettings(SessionPolicy):
    dm_scope: Choice[DmScope] = "owner"
    identity_links: dict[AgentId, tuple[AccountRef, ...]] = Field(default_factory=dict)
    channels: dict[str, SessionPolicy] = Field(default_factory=dict)

    def policy(self, channel: str) -> SessionPolicy:
        """These settings with what the channel's own table sets on top."""
        own = self.channels.get(channel)
        if own is None:
            return self
        return self.model_copy(update={key: getattr(own, key) for key in own.model_fields_set})


class ChannelSettings(Table):
    owners: tuple[Id, ...] = ()
    trusted: tuple[Id, ...] = ()
    allow_from: tuple[Id, ...] = ()
    chats: tuple[Id, ...] = ()
    messages_per_minute: int = Field(default=30, ge=1)


class AgentSettings(Table):
    name: str | None = None
    runtime: Choice[Literal["roost"]] = "roost"
    workspace: Folder | None = None
    model: ModelSettings | None = None
    max_steps: int = Field(default=100, ge=1, le=10_000)
    stall_timeout: Duration = 600


class Route(Table):
    agent: AgentId
    channel: str
    account: Id = "default"
    chat: Id | None = None
    thread: Id | None = None
    guild: Id | None = None
    team: Id | None = None

    @model_validator(mode="after")
    def _thread_needs_chat(self) -> Self:
        if self.thread and not self.chat:
            raise ValueError("a route with `thread` also needs `chat`")
        return self


class Settings(Table):
    gateway: GatewaySettings = Field(default_factory=GatewaySettings)
    model: ModelSettings | None = None
    sessions: SessionSettings = Field(default_factory=SessionSettings)
    channels: dict[str, ChannelSettings] = Field(default_factory=dict)
    agents: dict[AgentId, AgentSettings] = Field(
        default_factory=lambda: {"main": AgentSettings()}, min_length=1
    )
    routes: tuple[Route, ...] = ()

    @property
    def default_agent(self) -> str:
        return next(iter(self.agents))
