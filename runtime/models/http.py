"""What every HTTP client here needs: for models, embeddings and MCP servers."""

import re
from collections.abc import AsyncIterator
from typing import Any

import httpx2

from runtime.models.names import is_loopback

_EVENTS = re.compile(r"event-?stream")


def client_options(url: str, max_bytes: int) -> dict[str, Any]:
    """`max_bytes` limits any answer but a stream of events. Blocks, to load certificates."""

    async def cap(response: httpx2.Response) -> None:
        if response.is_error or not _EVENTS.search(response.headers.get("content-type", "")):
            response.stream = _Capped(response, max_bytes)

    return {
        "trust_env": not is_loopback(url),  # no proxy can reach it
        # Given here, or SSL_CERT_FILE would be passed over with the rest of the environment.
        "verify": httpx2.create_ssl_context(trust_env=not url.startswith("http:")),
        "event_hooks": {"response": [cap]},
    }


class _Capped(httpx2.AsyncByteStream):
    """It takes over the unpacking, since a small compressed answer can hold a huge one."""

    def __init__(self, response: httpx2.Response, limit: int) -> None:
        self._packed = httpx2.Response(200, headers=response.headers.copy(), stream=response.stream)
        self._limit = limit
        response.headers.pop("content-encoding", None)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._packed.aiter_bytes():
            if (size := size + len(chunk)) > self._limit:
                raise httpx2.ReadError(f"a message was over the limit of {self._limit:,} bytes")
            yield chunk

    async def aclose(self) -> None:
        await self._packed.aclose()
