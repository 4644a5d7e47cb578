"""Keeps discord.py's gateway socket open.

The SDK's own loop fails if the first connection does, waits up to a quarter of an hour between
tries, and identifies afresh without limit, for which Discord resets the token.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import discord
from discord.gateway import DiscordWebSocket, ReconnectWebSocket
from yarl import URL

from channels.base import Notes, NotStored, SendError
from channels.discord.api import Api, BadToken
from channels.discord.events import Events
from channels.vitals import Vitals
from config.clock import DAY, MINUTE, Clock, backoff

_MAX_RESUMES = 3  # in a row, before identifying afresh
_FREE_IDENTIFIES = 100  # in a day; one every two minutes after that stays below Discord's 1,000
CONTENT_GRANTED = 1 << 18 | 1 << 19
_NO_CONTENT = (
    "the Message Content Intent is off, so in servers only mentions can be read. Switch it on "
    "under Bot, Privileged Gateway Intents, in the developer portal, and restart"
)


class _Client(discord.Client):
    async def before_identify_hook(self, shard_id: int | None, *, initial: bool = False) -> None:
        """We pace that ourselves."""


class Connection:
    def __init__(
        self, api: Api, url: str, events: Events, notes: Notes, vitals: Vitals, clock: Clock
    ) -> None:
        self._api, self._url, self._events = api, URL(url), events
        self._notes, self._vitals, self._clock = notes, vitals, clock
        self._with_content = True
        self._socket: DiscordWebSocket | None = None
        self._resumes = 0
        discord.VoiceClient.warn_nacl = False
        logging.getLogger("discord").setLevel(logging.ERROR)

    async def run(self, flags: int, warning: Callable[[], str]) -> None:
        self._with_content = bool(flags & CONTENT_GRANTED)
        waits = backoff(0.25, 10)
        while True:
            began, wait = self._clock.monotonic(), 0.0
            try:
                await self._listen(warning)
            except ReconnectWebSocket as request:
                self._vitals.health = self._vitals.health.model_copy(update={"state": "stalled"})
                self._socket = self._socket if request.resume else None
            except discord.ConnectionClosed as closed:
                self._socket = None
                if closed.code == 4014 and self._with_content:
                    self._with_content = False
                elif closed.code != 1000:
                    cause = BadToken() if closed.code == 4004 else f"closed with {closed.code}"
                    self._vitals.trouble(str(cause), failed=True)
                    wait = MINUTE
            except SendError as error:
                self._vitals.trouble(str(error))
            if self._clock.monotonic() - began > MINUTE:
                waits = backoff(0.25, 10)
            await self._clock.sleep(max(wait, next(waits)))

    async def _listen(self, warning: Callable[[], str]) -> None:
        client, how = await self._client(), await self._way_in()
        async with self._api.failures():
            socket = self._socket = await DiscordWebSocket.from_client(client, **how)
        self._resumes = self._resumes + 1 if how.get("resume") else 0
        try:
            while True:
                async with self._api.failures(within=5 * MINUTE):
                    await socket.poll_event()
                if self._events.connected:
                    self._resumes = 0
                    name = f"@{self._api.me.get('username', '')}"
                    self._vitals.contact(name, warning() if self._with_content else _NO_CONTENT)
        finally:
            self._events.connected = False
            with suppress(TimeoutError):
                async with self._clock.timeout(1):
                    await socket.close(code=4000)  # with 1000 the session could not be resumed

    async def _client(self) -> discord.Client:
        intents = discord.Intents(
            guilds=True, messages=True, reactions=True, message_content=self._with_content
        )
        client = await _Client(intents=intents, max_messages=None).__aenter__()
        client.http = await self._api.http()
        # In place of the SDK's parsers, which cache whole servers and can fail on a new field.
        client._connection.parsers = dict[str, Any](self._events.handlers)
        return client

    async def _way_in(self) -> dict[str, Any]:
        last = self._socket
        if last and last.session_id and self._resumes < _MAX_RESUMES:
            place = {"gateway": last.gateway, "session": last.session_id}
            return {"resume": True, "sequence": last.sequence, **place}
        key = f"identified:{int(self._clock.now() // DAY)}"
        count = int((await self._notes.read()).get(key, 0)) + 1
        if count > _FREE_IDENTIFIES:
            await self._clock.sleep(2 * MINUTE)
        with suppress(NotStored):
            await self._notes.write(key, str(count), 2 * DAY)
        return {"gateway": self._url}
