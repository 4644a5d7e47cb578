"""The settings in roost.toml. Each channel adds its own table, based on `ChannelSettings`."""

import re
from datetime import time
from typing import Annotated, Literal, Self, get_args
from zoneinfo import ZoneInfo

from pydantic import ConfigDict, Field, SecretStr, ValidationInfo, field_validator, model_validator

from config.clock import DAY, MINUTE
from config.frozen import Frozen
from config.rights import Rights
from config.values import (
    AccountRef,
    AgentId,
    Amount,
    ChatRef,
    Choice,
    Duration,
    Folder,
    Host,
    Hours,
    Id,
    Name,
    OffOr,
    Secret,
    TimeOfDay,
    Url,
    Whole,
    Zone,
    local_zone,
)

# The channels that are always there, and have no table. Only an owner can reach them.
TERMINAL, WEB, API = BUILT_IN = "terminal", "web", "api"

Provider = Literal["anthropic", "bedrock", "openai", "local"]
QueueMode = Literal["collect", "followup", "steer"]
DmScope = Literal["owner", "main", "per-peer", "per-channel-peer", "per-account-channel-peer"]
Thinking = Literal["auto", "off", "low", "medium", "high"]
Mode = Literal["standard", "extended", "full"]
VoiceReply = Literal["off", "always", "inbound", "tagged"]
RuntimeName = Literal["roost", "claude-code", "codex"]
Money = Annotated[Amount, Field(ge=0, le=10**7)]
Tokens = Annotated[Whole, Field(ge=0, le=10**15)]


def narrower(one: Mode, other: Mode) -> Mode:
    return min(one, other, key=get_args(Mode).index)


class Table(Frozen):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, hide_input_in_errors=True)

    def overridden_by(self, own: "Table") -> Self:
        """This table, with whatever a narrower one sets on top."""
        return self.model_copy(update={key: getattr(own, key) for key in own.model_fields_set})


class GatewaySettings(Table):
    host: Host = "127.0.0.1"
    port: Whole = Field(default=8765, ge=0, le=65535)
    token: Secret | None = None
    public_url: Url | None = None
    timezone: Zone | None = None
    max_turns: Whole = Field(default=128, ge=1, le=10_000)
    max_hops: Whole = Field(default=8, ge=1, le=100)

    @property
    def zone(self) -> ZoneInfo:
        return self.timezone or local_zone()


class StoreSettings(Table):
    url: Secret | None = None
    lease: Duration = Field(default=6, ge=1, le=600)
    transcripts_mb: Whole = Field(default=512, ge=0, le=10**7)

    @field_validator("url")
    @classmethod
    def _names_redis(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not re.match(r"(rediss?(\+sentinel)?|unix)://.", url.get_secret_value()):
            raise ValueError(
                "begin it with redis://, rediss:// (TLS), redis+sentinel://, rediss+sentinel:// "
                "or unix://, or leave it out for SQLite"
            )
        return url


class Price(Table):
    """US dollars per million tokens. Cache prices default to the input price."""

    input: Amount = Field(ge=0)
    output: Amount = Field(ge=0)
    cache_read: Amount | None = Field(default=None, ge=0)
    cache_write: Amount | None = Field(default=None, ge=0)


class Endpoint(Table):
    """One model at one provider. What is left out takes that provider's default."""

    provider: Choice[Provider] = "anthropic"
    name: str | None = None
    base_url: Url | None = None
    api_key: Secret | None = None
    region: str | None = None
    context_window: Whole | None = Field(default=None, ge=1024)
    max_output: Whole | None = Field(default=None, ge=16)
    thinking: Choice[Thinking] = "auto"
    price: Price | None = None
    images: bool = True

    @property
    def sees(self) -> bool:
        return self.images and self.provider != "local"


class ModelSettings(Endpoint):
    fallbacks: tuple[Endpoint, ...] = Field(default=(), max_length=8)
    retry_for: Duration = 60
    vision: Endpoint | None = None

    def on_top_of(self, shared: "ModelSettings") -> "ModelSettings":
        """These settings, with what they leave out taken from `shared` if the provider is its."""
        own = {key: getattr(self, key) for key in self.model_fields_set}
        if own.get("provider", shared.provider) != shared.provider:
            return self
        if own.get("base_url", shared.base_url) != shared.base_url:
            own.setdefault("api_key", None)  # a key is for one server
        if own.get("name", shared.name) != shared.name:
            own.setdefault("price", None)
            own.setdefault("images", True)
        return shared.model_copy(update=own)


class SessionPolicy(Table):
    daily_reset: OffOr[TimeOfDay] = time(4)
    idle_reset: OffOr[Duration] = None
    queue: Choice[QueueMode] = "collect"


class SessionSettings(SessionPolicy):
    keep_for: OffOr[Duration] = None
    dm_scope: Choice[DmScope] = "owner"
    identity_links: dict[AgentId, tuple[AccountRef, ...]] = Field(default_factory=dict)
    channels: dict[Choice[str], SessionPolicy] = Field(default_factory=dict)

    def policy(self, channel: str) -> SessionPolicy:
        """These settings with what the channel's own table sets on top."""
        return self.overridden_by(self.channels[channel]) if channel in self.channels else self


class ChannelSettings(Table):
    owners: tuple[Id, ...] = ()
    trusted: tuple[Id, ...] = ()
    allow_from: tuple[Id, ...] = ()
    chats: tuple[Id, ...] = ()
    messages_per_minute: Whole = Field(default=30, ge=1)
    # Once loaded this holds them all, with the table's own as "default" if it has a token.
    accounts: dict[AgentId, "ChannelSettings"] = Field(default_factory=dict, max_length=32)


class PermissionSettings(Table):
    mode: Choice[Mode] = "standard"
    network: bool = True  # inside the sandbox


class SearchSettings(Table):
    provider: Choice[Literal["brave", "searxng"]] = "brave"
    api_key: Secret | None = None
    base_url: Url | None = None

    @model_validator(mode="after")
    def _searxng_needs_an_address(self) -> Self:
        if self.provider == "searxng" and not self.base_url:
            raise ValueError("SearXNG needs `base_url`, the address of your instance")
        return self


Backend = Literal["own", "extension"]


class BrowserSettings(Table):
    use: Choice[Backend] = "own"
    executable: str | None = None
    cdp_url: str | None = Field(None, pattern=r"^(http|ws)s?://\S+$")
    headless: bool = True
    sandbox: bool = True
    idle: Duration = 10 * MINUTE


class ToolSettings(Table):
    enable: tuple[Choice[str], ...] = ()
    allow: tuple[Choice[str], ...] | None = None
    deny: tuple[Choice[str], ...] = ()
    allow_hosts: tuple[str, ...] = ()
    pass_env: tuple[Name, ...] = ()
    web_search: SearchSettings = Field(default_factory=SearchSettings)
    browser: BrowserSettings = Field(default_factory=BrowserSettings)


class MemorySettings(Table):
    reviews: bool = True
    embeddings: Choice[Literal["auto", "off", "openai"]] = "auto"
    embedding_model: str | None = None
    base_url: Url | None = None
    api_key: Secret | None = None


class SkillSettings(Table):
    pass_env: tuple[Name, ...] = ()


class HeartbeatSettings(Table):
    every: OffOr[Duration] = 30 * MINUTE
    active_hours: OffOr[Hours] = (time(8), time(22))
    to: str | None = None
    model: str | None = None

    @field_validator("every", mode="before")
    @classmethod
    def _zero_is_off(cls, value: object) -> object:
        return False if str(value).strip() in ("0", "0s", "0m", "0h") else value

    @field_validator("every")
    @classmethod
    def _not_too_often(cls, seconds: float | None) -> float | None:
        if seconds and seconds < 1:
            raise ValueError("a heartbeat comes at most once a second")
        return seconds


class Caps(Table):
    daily_usd: OffOr[Money] = None
    monthly_usd: OffOr[Money] = None
    daily_tokens: OffOr[Tokens] = None
    monthly_tokens: OffOr[Tokens] = None


class BudgetSettings(Caps):
    unattended: Caps = Caps(daily_usd=5)
    job: Caps = Caps()
    guest: Caps = Caps(daily_usd=1)
    guests: Caps = Caps(daily_usd=10)

    @field_validator("unattended", "guest", "guests")
    @classmethod
    def _on_top_of_the_default(cls, own: Caps, info: ValidationInfo) -> Caps:
        default: Caps = cls.model_fields[str(info.field_name)].default
        return default.overridden_by(own)


class HookDefaults(Table):
    token: Secret | None = None
    agent: AgentId | None = None
    to: str | None = None
    model: str | None = None
    per_minute: Whole = Field(default=60, ge=1)
    rights: Choice[Rights] = Rights.GUEST


class NamedHook(HookDefaults):
    secret: Secret | None = None
    prompt: str = Field(default="", max_length=10_000)
    text: str = Field(default="", max_length=10_000)
    when: dict[str, str | bool | int] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _does_one_thing(self) -> Self:
        if bool(self.prompt.strip()) == bool(self.text.strip()):
            raise ValueError("a hook needs either `prompt`, for the agent, or `text`, to post")
        return self


class HookSettings(HookDefaults):
    named: dict[AgentId, NamedHook] = Field(default_factory=dict, max_length=200)

    @model_validator(mode="after")
    def _each_can_be_called(self) -> Self:
        for name, hook in self.named.items():
            if name in ("wake", "agent"):
                raise ValueError(f"/hooks/{name} is built in. Give your hook another name")
            if not (hook.token or hook.secret or self.token):
                raise ValueError(f"the hook {name} needs a `token` or a `secret`")
        return self


class VoiceService(Table):
    provider: OffOr[Choice[Literal["elevenlabs", "openai", "local"]]] = None
    api_key: Secret | None = None
    base_url: Url | None = None
    model: str | None = None
    price: Money | None = None

    def on_top_of(self, shared: "VoiceService", *keys: str) -> Self:
        """What it leaves out, of `keys` if any are given, comes from `shared` if it fits."""
        taken = set(keys or shared.model_fields_set) - self.model_fields_set
        if "provider" in self.model_fields_set and self.provider != shared.provider:
            taken -= {*VoiceService.model_fields, "voice"}
        if "base_url" in self.model_fields_set and self.base_url != shared.base_url:
            taken -= {"api_key"}  # a key is for one server
        return self.model_copy(update={key: getattr(shared, key) for key in taken})


class TranscriptionSettings(VoiceService):
    language: Annotated[Choice[str], Field(pattern="^[a-z]{2,3}$")] | None = None
    longest: Duration = 30 * MINUTE
    in_groups: bool = True


class VoiceSettings(VoiceService):
    voice: str | None = None
    reply: Choice[VoiceReply] = "inbound"
    transcription: TranscriptionSettings = Field(default_factory=TranscriptionSettings)

    @field_validator("reply", mode="before")
    @classmethod
    def _just_a_switch(cls, value: object) -> object:
        return ("always" if value else "off") if isinstance(value, bool) else value


class MediaSettings(Table):
    quota_mb: Whole = Field(default=2048, ge=1)
    keep_for: OffOr[Duration] = 30 * DAY


class LogSettings(Table):
    level: Choice[Literal["debug", "info", "warning", "error"]] = "info"
    messages: bool = False


class OtelSettings(Table):
    endpoint: Url | None = None
    headers: dict[str, SecretStr] = Field(default_factory=dict, max_length=20)
    service_name: Name = "roost"

    @field_validator("headers")
    @classmethod
    def _fit_to_send(cls, headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
        lines = (f"{name}\0{value.get_secret_value()}" for name, value in headers.items())
        if not all(re.fullmatch(r"[\w-]+\0[ -~]+", line, re.ASCII) for line in lines):
            raise ValueError('write each as NAME = "VALUE", in plain ASCII and on one line')
        return headers


class GroupSettings(Table):
    members: tuple[AgentId, ...] = Field(min_length=1, max_length=10)
    chats: tuple[ChatRef, ...] = ()
    max_hops: Whole | None = Field(default=None, ge=1, le=100)
    allow_bots: tuple[Id, ...] = ()

    @field_validator("members")
    @classmethod
    def _each_once(cls, members: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(members))


class RoleSettings(Table):
    description: str = Field(default="", max_length=300)
    prompt: str = Field(default="", max_length=20_000)
    tools: tuple[Choice[str], ...] | None = Field(default=None, min_length=1)
    runtime: Choice[RuntimeName] | None = None
    model: str | None = None


class DelegationSettings(Table):
    enabled: bool = True
    max_depth: Whole = Field(default=2, ge=1, le=5)
    max_tasks: Whole = Field(default=20, ge=1, le=100)
    ask_about: tuple[Choice[str], ...] = ()
    ask_about_sessions: bool = False


class AgentSettings(Table):
    name: Name | None = None
    avatar: Url | None = None
    accepts_from: tuple[Choice[str], ...] = ()
    delegation: DelegationSettings = Field(default_factory=DelegationSettings)
    runtime: Choice[RuntimeName] = "roost"
    workspace: Folder | None = None
    model: ModelSettings | None = None
    permissions: PermissionSettings = Field(default_factory=PermissionSettings)
    tools: ToolSettings = Field(default_factory=ToolSettings)
    heartbeat: HeartbeatSettings = Field(default_factory=HeartbeatSettings)
    budget: Caps = Field(default_factory=Caps)
    voice: VoiceSettings = Field(default_factory=VoiceSettings)
    max_steps: Whole = Field(default=100, ge=1, le=10_000)
    stall_timeout: Duration = 600

    @field_validator("delegation", mode="before")
    @classmethod
    def _just_a_switch(cls, value: object) -> object:
        return {"enabled": value} if isinstance(value, bool) else value

    @field_validator("voice", mode="before")
    @classmethod
    def _just_a_voice(cls, value: object) -> object:
        return {"voice": value} if isinstance(value, str) else value

    @field_validator("model", mode="before")
    @classmethod
    def _just_a_name(cls, value: object) -> object:
        return {"name": value} if isinstance(value, str) else value


class Route(Table):
    agent: AgentId
    channel: Choice[str]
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
    store: StoreSettings = Field(default_factory=StoreSettings)
    model: ModelSettings | None = None
    sessions: SessionSettings = Field(default_factory=SessionSettings)
    channels: dict[Choice[str], ChannelSettings] = Field(default_factory=dict)
    agents: dict[AgentId, AgentSettings] = Field(
        default_factory=lambda: {"main": AgentSettings()}, min_length=1
    )
    groups: dict[AgentId, GroupSettings] = Field(default_factory=dict)
    roles: dict[AgentId, RoleSettings] = Field(default_factory=dict, max_length=50)
    routes: tuple[Route, ...] = ()
    permissions: PermissionSettings = Field(default_factory=PermissionSettings)
    tools: ToolSettings = Field(default_factory=ToolSettings)
    memory: MemorySettings = Field(default_factory=MemorySettings)
    skills: dict[Name, SkillSettings] = Field(default_factory=dict)
    heartbeat: HeartbeatSettings = Field(default_factory=HeartbeatSettings)
    budget: BudgetSettings = Field(default_factory=BudgetSettings)
    hooks: HookSettings = Field(default_factory=HookSettings)
    voice: VoiceSettings = Field(default_factory=VoiceSettings)
    media: MediaSettings = Field(default_factory=MediaSettings)
    logs: LogSettings = Field(default_factory=LogSettings)
    otel: OtelSettings = Field(default_factory=OtelSettings)

    @field_validator("voice")
    @classmethod
    def _names_its_provider(cls, voice: VoiceSettings) -> VoiceSettings:
        if "provider" not in voice.model_fields_set and (voice.api_key or voice.voice):
            raise ValueError('add `provider`: "elevenlabs", "openai" or "local"')
        return voice

    def accounts_on(self, channel: str) -> dict[str, ChannelSettings]:
        table = self.channels.get(channel)
        return (table.accounts or {"default": table}) if table else {}

    @property
    def default_agent(self) -> str:
        return next(iter(self.agents))
