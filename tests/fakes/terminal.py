"""The gateway's side of the terminal channel, for tests that play the gateway themselves."""

import asyncio

from aiohttp import web

from channels.messages import Outbound, Piece
from channels.terminal.channel import TerminalChannel
from config.ids import new_id
from tests.fakes.clock import until

TOKEN = "dummy-token"


def outbound(text, tone="answer", to=None, **fields):
    return Outbound(id=new_id(), piece=Piece(text=text), tone=tone, reply_to=to and to.id, **fields)


class TerminalHost:
    """Serves a real `TerminalChannel` on loopback, and keeps what it accepts."""

    def __init__(self, clock):
        self.clock = clock
        self.port = 0
        self.arrivals = []
        self.before_storing = None
        self._taken = 0

    async def start(self):
        self.channel = TerminalChannel(self.clock)
        self._receiving = asyncio.create_task(self.channel.receive(self._accept, []))
        app = web.Application()
        app.router.add_get("/channels/terminal", self._handle)
        self._runner = web.AppRunner(app)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port).start()
        self.port = self._runner.addresses[0][1]
        self.url = f"http://127.0.0.1:{self.port}"

    async def stop(self):
        self._receiving.cancel()
        await self.channel.close()
        await self._runner.cleanup()

    async def connect(self):
        return self.url, TOKEN

    async def next(self):
        await until(lambda: len(self.arrivals) > self._taken)
        self._taken += 1
        return self.arrivals[self._taken - 1]

    async def reply(self, to, text, tone="answer", **fields):
        return await self.channel.send(to.chat.address, outbound(text, tone, to, **fields))

    async def revise(self, to, message_id, text, tone="preview"):
        await self.channel.edit(to.chat.address, message_id, outbound(text, tone, to))

    async def _handle(self, request):
        if request.headers.get("Authorization") != f"Bearer {TOKEN}":
            return web.Response(status=401)
        return await self.channel.handle(request)

    async def _accept(self, arrival):
        if self.before_storing:
            await self.before_storing(arrival)
        self.arrivals.append(arrival)
