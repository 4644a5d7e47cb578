"""The real adapter, joined to the fake Bot API."""

import asyncio
import contextlib

from channels.messages import Address, Outbound, Piece
from channels.telegram import TelegramSettings, plugin
from tests.fakes.clock import until
from tests.fakes.telegram import FakeTelegram

GROUP = -100500


class Bench:
    def __init__(self, tg, clock):
        self.tg, self.clock = tg, clock
        self.arrivals = []
        self._cleanup = contextlib.AsyncExitStack()
        self.channel = self.build()

    def build(self, **settings):
        settings = {"token": self.tg.token, "api_url": self.tg.url} | settings
        self.channel = plugin.build(TelegramSettings(**settings), self.clock)
        self._cleanup.push_async_callback(self.channel.close)
        return self.channel

    async def store(self, arrival):
        self.arrivals.append(arrival)

    def listen(self, accept=None, menu=()):
        task = asyncio.create_task(self.channel.receive(accept or self.store, menu))
        self._cleanup.push_async_callback(_stop, task)
        return task

    async def polling(self):
        """Wait until a long poll is open."""
        await until(lambda: any(c.params["timeout"] and not c.status for c in self.polls[-1:]))

    async def received(self):
        """What arrives from the updates that are waiting."""
        self.listen()
        await until(lambda: not self.tg.pending)
        return self.arrivals

    @property
    def polls(self):
        return [call for call in self.tg.calls if call.method == "getUpdates"]

    @property
    def health(self):
        return self.channel.health()

    @property
    def texts(self):
        return [arrival.text for arrival in self.arrivals]


@contextlib.asynccontextmanager
async def open_bench(clock):
    async with FakeTelegram() as tg:
        bench = Bench(tg, clock)
        async with bench._cleanup:
            yield bench


async def _stop(task):
    task.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await task


def at(chat, thread=None):
    return Address(channel="telegram", chat=str(chat), thread=thread)


def out(content="hello", **fields):
    piece = Piece(text=content) if isinstance(content, str) else content
    return Outbound(id="out", piece=piece, **fields)
