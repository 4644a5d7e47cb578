"""One connected client, as the gateway sees it."""

import asyncio
from contextlib import suppress

from aiohttp import web

from channels.terminal.wire import FromGateway, Show, encode
from config.clock import Clock, Timer

CONFIRM_WITHIN = 10  # seconds, after which a client counts as frozen and is dropped
_BUSY_FROM = 4  # unconfirmed frames


class Window:
    """Nothing here waits for the client, so a frozen one holds up nobody."""

    def __init__(
        self, chat: str, socket: web.WebSocketResponse, request: web.Request, clock: Clock
    ) -> None:
        self.chat = chat
        self._socket = socket
        self._request = request
        self._clock = clock
        self._unconfirmed: dict[int, tuple[asyncio.Future[bool], Timer]] = {}
        self._writes: set[asyncio.Task[None]] = set()

    @property
    def busy(self) -> bool:
        return len(self._unconfirmed) >= _BUSY_FROM

    def tell(self, frame: FromGateway) -> None:
        write = asyncio.create_task(self._write(encode(frame)))
        self._writes.add(write)
        write.add_done_callback(self._writes.discard)

    async def _write(self, text: str) -> None:
        with suppress(ConnectionError):  # the reader meets the same end, and cleans up
            await self._socket.send_str(text)

    def show(self, frame: Show) -> asyncio.Future[bool]:
        """Resolves to whether the client confirmed the frame."""
        confirmed: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        deadline = self._clock.call_later(CONFIRM_WITHIN, self.drop)
        self._unconfirmed[frame.serial] = confirmed, deadline
        self.tell(frame)
        return confirmed

    def settle(self, serial: int, *, confirmed: bool) -> None:
        if serial in self._unconfirmed:
            outcome, deadline = self._unconfirmed.pop(serial)
            deadline.cancel()
            outcome.set_result(confirmed)

    def drop(self) -> None:
        """Cut the connection: a closing handshake would wait for the client."""
        if transport := self._request.transport:
            transport.abort()
        for serial in list(self._unconfirmed):
            self.settle(serial, confirmed=False)
