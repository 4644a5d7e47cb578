"""What every model behind HTTP does: send a request, read the stream, and explain a failure."""

import asyncio
import json
import logging
import os
import re
import ssl
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping, Set
from contextlib import aclosing, suppress
from typing import Any, ClassVar

import aiohttp
import httpx2
import pydantic_core

from config.settings import Endpoint
from runtime.messages import AssistantMessage, Json, Usage
from runtime.models import catalog
from runtime.models.access import VARIABLES, access_to
from runtime.models.base import ModelError, Profile, Request, StreamEvent, TextDelta, Working
from runtime.models.drafts import Draft
from runtime.models.faults import Complaint
from runtime.models.framing import Framing, ServerSentEvents
from runtime.models.http import client_options
from runtime.models.names import label_of

log = logging.getLogger(__name__)

CONNECT_SECONDS = 10
MAX_CONNECTIONS = 10_000  # as many as `max_turns` can be
MAX_RESPONSE_BYTES = 64 * 2**20
NO_KEY = "none"  # given to an SDK that would otherwise look for a key in the environment
_LINGER_SECONDS = 0.25
_BROKEN = (httpx2.RequestError, aiohttp.ClientError, OSError)
_CLOSED = (aiohttp.ServerDisconnectedError, ConnectionResetError, BrokenPipeError)
_UNREADABLE = (AttributeError, LookupError, RecursionError, TypeError, ValueError)


class RemoteModel(ABC):
    """Makes one attempt at each request; the chain retries and keeps time. Building one blocks."""

    # What a server may turn out not to support, each known by the words of its refusal.
    quirks: ClassVar[Mapping[str, str]]
    connection_error: ClassVar[type[Exception]]

    def __init__(self, endpoint: Endpoint) -> None:
        self.label = label_of(endpoint)
        self._endpoint = endpoint
        self._access = access_to(endpoint, os.environ)
        self._entry = catalog.look_up(endpoint, self._access.url)
        self._learnt: frozenset[str] = frozenset()

    @abstractmethod
    def _body(self, request: Request, profile: Profile, quirks: Set[str]) -> Json: ...

    @abstractmethod
    async def _post(self, body: bytes) -> httpx2.Response:
        """Return the open response, or raise `Complaint` for an error status."""

    @abstractmethod
    def _draft(self) -> Draft: ...

    @abstractmethod
    async def close(self) -> None: ...

    def _framing(self) -> Framing:
        return ServerSentEvents()

    async def profile(self) -> Profile:
        return self._entry.profile

    def cost(self, usage: Usage) -> float | None:
        return self._entry.cost(usage)

    async def stream(self, request: Request) -> AsyncGenerator[StreamEvent]:
        draft, shown = self._draft(), ""
        try:
            response = await self._open(request, self._entry.profile.limited_by(request))
            async with aclosing(self._read(response, draft)) as texts:
                async for text in texts:
                    shown += text
                    yield TextDelta(text) if text else Working()
        except Complaint as complaint:
            raise complaint.error(self.label, self._access.key) from None
        except (self.connection_error, *_BROKEN) as error:
            if not draft.whole:
                raise self._unreachable(error) from None
        if not draft.whole:
            raise ModelError("unavailable", f"{self.label} broke off its reply: try again.")
        message = self._message(request, draft)
        if message.text.startswith(shown) and (held_back := message.text[len(shown) :]):
            yield TextDelta(held_back)
        yield message

    async def _open(self, request: Request, profile: Profile) -> httpx2.Response:
        """Send the request, and again without whatever the server says that it cannot do."""
        if not re.fullmatch(r"[ -~]*", self._access.key or ""):
            problem = "has a key with a line break or a stray character in it: paste it again"
            raise ModelError("setup", f"{self.label} {problem}.")
        quirks = self._learnt
        body = _encoded(self._body(request, profile, quirks))
        while True:
            try:
                response = await self._post_afresh(body)
                break
            except Complaint as complaint:
                quirks = self._one_more(quirks, complaint)
                refused, body = body, _encoded(self._body(request, profile, quirks))
                if body == refused:
                    raise
        # Kept only once they have helped: a refusal may merely quote such words from the request.
        if new := quirks - self._learnt:
            log.warning("Adapted to what %s accepts: %s", self.label, ", ".join(sorted(new)))
            self._learnt |= new
        return response

    def _one_more(self, quirks: frozenset[str], complaint: Complaint) -> frozenset[str]:
        for quirk, words in self.quirks.items():
            if quirk not in quirks and re.search(words, complaint.text):
                return quirks | {quirk}
        return quirks

    async def _post_afresh(self, body: bytes) -> httpx2.Response:
        """A kept connection may have been closed at the other end, which is no outage."""
        try:
            return await self._post(body)
        except self.connection_error as error:
            if not any(isinstance(cause, _CLOSED) for cause in _causes(error)):
                raise
        return await self._post(body)

    async def _read(self, response: httpx2.Response, draft: Draft) -> AsyncGenerator[str]:
        """Yield once for each read from the network, with whatever it adds to the answer."""
        framing, chunks, size = self._framing(), response.aiter_bytes(), 0
        try:
            while not draft.over:
                chunk = await anext(chunks, b"")
                if (size := size + len(chunk)) > MAX_RESPONSE_BYTES:
                    raise ModelError(
                        "setup", f"{self.label} never ends its reply: check the server."
                    )
                try:
                    text = "".join([draft.feed(event) for event in framing.feed(chunk)])
                except _UNREADABLE as error:
                    raise self._unreadable() from error
                yield text
                if not chunk:
                    return
            await _linger(chunks)
        finally:
            await response.aclose()

    def _message(self, request: Request, draft: Draft) -> AssistantMessage:
        earlier = (m for m in request.messages if isinstance(m, AssistantMessage))
        taken_ids = {call.id for message in earlier for call in message.calls}
        try:
            parts, usage = draft.parts(taken_ids), self._entry.priced(draft.usage())
        except _UNREADABLE as error:
            raise self._unreadable() from error
        return AssistantMessage(parts=tuple(parts), model=self.label, usage=usage, stop=draft.stop)

    def _http_options(self) -> dict[str, Any]:
        return {
            "timeout": httpx2.Timeout(None, connect=CONNECT_SECONDS),
            "limits": httpx2.Limits(max_connections=MAX_CONNECTIONS),
            **client_options(self._access.url or "", MAX_RESPONSE_BYTES),
        }

    def _headers(self, omit: object) -> dict[str, Any]:
        """Keep what the SDK took from the environment from a server that it was not meant for."""
        headers = {name.lower(): omit for name in self._access.withheld}
        if "authorization" in headers:
            headers["authorization"] = f"Bearer {self._access.key or NO_KEY}"
        return headers

    def _no_key(self) -> ModelError:
        variable = VARIABLES[self._endpoint.provider].keys[0]
        return ModelError("setup", f"{self.label} has no key: set `api_key` or {variable}.")

    def _unreadable(self) -> ModelError:
        problem = "sent a reply that cannot be read: check `provider` and `base_url`"
        return ModelError("unavailable", f"{self.label} {problem}.")

    def _unreachable(self, error: BaseException) -> ModelError:
        if any(isinstance(cause, ssl.SSLCertVerificationError) for cause in _causes(error)):
            problem = "has a certificate that is not trusted: check `base_url` or SSL_CERT_FILE"
            return ModelError("setup", f"{self.label} {problem}.")
        problem = "cannot be reached, or hung up: check the network and `base_url`"
        return ModelError("unavailable", f"{self.label} {problem}.")


def _encoded(body: Json) -> bytes:
    """A lone surrogate, which a person's text or a file may hold, is sent as a question mark."""
    try:
        return pydantic_core.to_json(body)  # several times as fast
    except pydantic_core.PydanticSerializationError:
        return json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__


async def _linger(chunks: AsyncIterator[bytes]) -> None:
    """A connection is used again only if its response was read to the very end."""
    with suppress(TimeoutError):
        async with asyncio.timeout(_LINGER_SECONDS):
            async for _ in chunks:
                pass
