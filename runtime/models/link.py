"""One endpoint as all turns share it: loaded once, and remembered when it has failed."""

import asyncio
import gc
import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from types import ModuleType
from typing import Protocol

from config.clock import MINUTE, Clock
from config.paths import Home
from config.settings import Endpoint, Provider
from runtime.messages import Usage
from runtime.models.base import Model, ModelError
from runtime.models.names import is_self_hosted, label_of
from runtime.models.sparing import import_sparingly

COOL_DOWN = 30
LONGEST_HOLD = 15 * MINUTE
SILENCE = 3 * MINUTE
SELF_HOSTED_SILENCE = 15 * MINUTE  # a CPU reads a long prompt slowly, and says nothing meanwhile

_CLASSES: dict[Provider, str] = {
    "anthropic": "AnthropicModel",
    "bedrock": "BedrockModel",
    "openai": "OpenAIModel",
    "local": "LocalModel",
}


class Client(Model, Protocol):
    def cost(self, usage: Usage) -> float | None:
        """In dollars, if its price is known. Ask for its profile first."""

    async def close(self) -> None: ...


class Maker(Protocol):
    """A way of reaching endpoints."""

    def build(self, endpoint: Endpoint) -> Client:
        """Blocks."""

    def longest_silence(self, endpoint: Endpoint) -> float: ...


@dataclass(frozen=True)
class Direct:
    home: Home
    clock: Clock

    def build(self, endpoint: Endpoint) -> Client:
        provider = endpoint.provider
        kind = getattr(load_module(f"runtime.models.{provider}"), _CLASSES[provider])
        client: Client = kind(endpoint, *((self.home, self.clock) if provider == "local" else ()))
        return client

    def longest_silence(self, endpoint: Endpoint) -> float:
        return SELF_HOSTED_SILENCE if is_self_hosted(endpoint) else SILENCE


class Link:
    def __init__(
        self, endpoint: Endpoint, maker: Maker, clock: Clock, importing: asyncio.Lock
    ) -> None:
        self.longest_silence = maker.longest_silence(endpoint)
        self.sees = endpoint.sees
        self.last_error: ModelError | None = None
        self.held_until = 0.0  # the server has asked not to be called before this
        self.avoided_until = 0.0  # and until this, any other endpoint is preferred
        self._endpoint, self._maker, self._clock = endpoint, maker, clock
        self._importing = importing
        self._loading: asyncio.Task[Client] | None = None
        self._client: Client | None = None

    @property
    def label(self) -> str:
        """A local model's name is settled only once it is loaded."""
        return self._client.label if self._client else label_of(self._endpoint)

    async def model(self) -> Client:
        if self._client:
            return self._client
        if self._loading is None or self._loading.done():
            self._loading = asyncio.create_task(self._load())
        return await asyncio.shield(self._loading)  # other turns wait for it too

    def failed(self, error: ModelError) -> None:
        now = self._clock.monotonic()
        self.last_error = error
        if error.fault == "unavailable" and error.retry_after:
            self.held_until = max(self.held_until, now + min(error.retry_after, LONGEST_HOLD))
        self.avoided_until = max(self.held_until, now + COOL_DOWN)

    def answered(self) -> None:
        self.avoided_until = self.held_until

    async def close(self) -> None:
        if self._loading:
            await asyncio.wait([self._loading])
        if self._client:
            await self._client.close()

    async def _load(self) -> Client:
        async with self._importing:
            try:
                self._client = await asyncio.to_thread(self._maker.build, self._endpoint)
            except (OSError, ValueError) as error:  # whose text may hold a proxy's password
                fix = "check SSL_CERT_FILE, and that any proxy variable is an http:// address"
                problem = f"{self.label} cannot be set up ({type(error).__name__}): {fix}."
                raise ModelError("setup", problem) from None
        return self._client


def load_module(name: str) -> ModuleType:
    """One that imports an SDK. Blocks."""
    import_sparingly()
    with nullcontext() if name in sys.modules else _collector_paused():
        return importlib.import_module(name)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """An SDK's import makes a great many objects, all of which live for ever.

    Looking for garbage among them takes a large share of the import's time, and would stall the
    event loop at every full collection afterwards.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_enabled:
            gc.enable()
