"""One GET at a time, with limits on where it leads and on how much comes back."""

import asyncio
import socket
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from ipaddress import ip_address
from typing import Any, BinaryIO

import aiohttp
from aiohttp.abc import AbstractResolver
from yarl import URL

from runtime.tools.base import ToolError
from runtime.web.addresses import may_reach, out_of_bounds

MAX_BODY = 10_000_000
MAX_REDIRECTS = 5
_MAX_URL = 8_000
_REDIRECTS = (301, 302, 303, 307, 308)
_HEADERS = {
    "User-Agent": "Mozilla/5.0 (compatible; Roost)",
    "Accept": "text/markdown, text/html;q=0.9, */*;q=0.8",
}


@dataclass(frozen=True)
class Fetched:
    url: URL
    status: int
    content_type: str
    charset: str
    cut: bool  # at `MAX_BODY`


class _Blocked(OSError):
    """An `OSError`, so that a host's other addresses are still tried."""


class Web:
    def __init__(self, environ: Mapping[str, str], resolver: AbstractResolver | None = None):
        self.brave_key = environ.get("BRAVE_API_KEY")
        self._resolver = resolver

    async def fetch(self, address: str, allowed: Sequence[str], into: BinaryIO) -> Fetched:
        url = web_address(address)
        for _ in range(MAX_REDIRECTS + 1):
            outcome = await self._hop(url, allowed, into)
            if isinstance(outcome, Fetched):
                return outcome
            url = _parsed(outcome, url)
        raise ToolError(f"It redirects more than {MAX_REDIRECTS} times.")

    async def _hop(self, url: URL, allowed: Sequence[str], into: BinaryIO) -> Fetched | str:
        """The answer, or where it redirects to."""
        host, blocked = url.host or "", list[str]()

        def guarded_socket(info: Any) -> socket.socket:
            """Called with the very address to be connected to, so DNS cannot change its answer."""
            family, kind, protocol, _, (address, *_) = info
            if not _is_literal(address) or not may_reach(host, address, allowed):
                blocked.append(address)
                raise _Blocked
            return socket.socket(family, kind, protocol)

        connector = aiohttp.TCPConnector(resolver=self._resolver, socket_factory=guarded_socket)
        try:
            async with (
                aiohttp.ClientSession(connector=connector, headers=_HEADERS) as session,
                session.get(url, allow_redirects=False) as response,
            ):
                if response.status in _REDIRECTS and "Location" in response.headers:
                    return response.headers["Location"]
                cut = await copy_body(response, into)
                charset = response.charset or ""
                return Fetched(url, response.status, response.content_type, charset, cut)
        except (aiohttp.ClientError, OSError, ValueError) as error:
            if blocked:
                raise ToolError(out_of_bounds(host)) from None
            raise ToolError(f"Cannot fetch from {host}: {cause_of(error)}.") from None


async def copy_body(response: aiohttp.ClientResponse, into: BinaryIO) -> bool:
    """Whether it had to be cut. The limit counts what it unpacks to."""
    room = MAX_BODY
    async for chunk in response.content.iter_chunked(1 << 18):
        await asyncio.to_thread(into.write, chunk[:room])
        if (room := room - len(chunk)) < 0:
            break
    await asyncio.to_thread(into.flush)
    return room < 0


def cause_of(error: Exception) -> str:
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "there is no such host"
    if isinstance(error, aiohttp.ClientSSLError):
        return "its certificate or encryption is not valid"
    if isinstance(error, aiohttp.ClientConnectorError):
        return "it does not take connections"
    return f"the exchange broke down ({type(error).__name__})"


def web_address(address: str) -> URL:
    return _parsed(address if "://" in address else f"https://{address.strip()}")


def _parsed(address: str, base: URL | None = None) -> URL:
    if len(address) > _MAX_URL:
        raise ToolError(f"An address has at most {_MAX_URL:,} characters.")
    try:
        url = base.join(URL(address)) if base else URL(address.strip())
        if url.scheme in ("http", "https") and url.host and url.port:
            return url
    except ValueError:
        pass
    raise ToolError(f"{address[:200]} is not an http or https address.")


def _is_literal(address: str) -> bool:
    """Forms like 127.1 would be looked up again by the system, after we have judged them."""
    try:
        return bool(ip_address(address.partition("%")[0]))
    except ValueError:
        return False
