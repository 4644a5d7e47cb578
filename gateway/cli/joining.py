"""Commands that talk to a gateway: the one that is running, or one started for the purpose."""

import asyncio
import json
import os
import sys
from collections.abc import Callable, Coroutine, Sequence
from contextlib import AsyncExitStack
from typing import Any, TypeVar

import aiohttp

from channels.base import MenuEntry
from channels.terminal.client import Connect
from config.clock import Clock
from config.errors import SetupError
from config.paths import Home
from config.settings import Settings
from config.text import decode
from gateway import contact
from gateway.cli.hosting import greet, stop_requests, unless_stopped
from gateway.cli.starting import read_settings, settings_with_model
from gateway.observing.logs import Logs, logging_to
from gateway.reloading import reloading, stamps_of
from gateway.store.local import HomeInUse

T = TypeVar("T")
_MAX_MESSAGE = 1_000_000  # bytes on standard input
_HANDOVER = 20.0  # seconds for another gateway to finish starting or stopping
_INTERRUPTED = 130


class OlderGateway(SetupError):
    pass


def read_message(words: Sequence[str]) -> str:
    if list(words) == ["-"]:
        data = sys.stdin.buffer.read(_MAX_MESSAGE + 1)
        if len(data) > _MAX_MESSAGE:
            raise SetupError("That is over 1 MB. Put it in the workspace and name the file.")
    else:
        data = " ".join(words).encode(errors="surrogateescape")
    if not (text := decode(data)).strip():
        raise SetupError("The message is empty.")
    return text


def ask(
    home: Home,
    text: str,
    agent: str | None,
    as_json: bool,
    *,
    needs_model: bool = True,
    verbatim: bool = True,
) -> int:
    from channels.terminal.ask import ask

    visit = _Visit(home, platforms=False, turns=needs_model)
    status = visit.run(
        lambda connect: ask(connect, text, agent=agent, as_json=as_json, verbatim=verbatim)
    )
    return _INTERRUPTED if status is None else status


def chat(home: Home, agent: str | None) -> None:
    from channels.terminal.chat import chat

    async def converse(connect: Connect) -> None:
        url, token = await connect()
        menu = [MenuEntry(**entry) for entry in json.loads(await _fetch(url, token, "/commands"))]
        await chat(connect, agent=agent, commands=menu, history_file=home.chat_history)

    _Visit(home, platforms=True, turns=True).run(converse)


def fetch(gateway: contact.Contact, path: str) -> bytes:
    return asyncio.run(_fetch(gateway.url, gateway.token, path))


def look_up(home: Home, path: str) -> bytes:
    """With no gateway running, one is started that only opens the store."""

    async def get(connect: Connect) -> bytes:
        return await _fetch(*await connect(), path)

    return _Visit(home, platforms=False, turns=False).run(get) or sys.exit(_INTERRUPTED)


async def _fetch(url: str, token: str, path: str) -> bytes:
    headers, limit = {"Authorization": f"Bearer {token}"}, aiohttp.ClientTimeout(10)
    try:
        async with aiohttp.request("GET", url + path, headers=headers, timeout=limit) as reply:
            if reply.status == 404:
                raise OlderGateway("The running gateway is an older release. Restart it.")
            if reply.status == 503:
                raise SetupError("The store is away just now. `roost status` says why.")
            reply.raise_for_status()
            return await reply.read()
    except (aiohttp.ClientError, TimeoutError) as error:
        raise SetupError(
            f"The gateway at {url} does not answer ({type(error).__name__}). See `roost logs`."
        ) from None


class _Visit:
    def __init__(self, home: Home, *, platforms: bool, turns: bool) -> None:
        self._home = home
        self._platforms = platforms
        self._turns = turns
        self._settings: Settings | None = None
        self._own = AsyncExitStack()
        self._logs: Logs  # once it runs
        self._environ, self._stamps = dict(os.environ), stamps_of(home)

    def run(self, work: Callable[[Connect], Coroutine[Any, Any, T]]) -> T | None:
        async def visit() -> T | None:
            stop = stop_requests()
            async with self._own:
                return await unless_stopped(work(self._connect), stop)

        if not contact.find(self._home):  # questions and downloads come before the event loop
            self._settings = self._read_settings(may_ask=True)
        self._home.create()
        with logging_to(self._home, self._settings or Settings(), console=False) as self._logs:
            return asyncio.run(visit())

    async def _connect(self) -> tuple[str, str]:
        """Also called when a gateway that we joined goes away; then we take its place."""
        clock = Clock()
        deadline = clock.monotonic() + _HANDOVER
        while not (found := await asyncio.to_thread(contact.find, self._home)):
            try:
                await self._start_own(clock)
            except HomeInUse:
                if clock.monotonic() > deadline:
                    raise
                await clock.sleep(0.1)
        return found.url, found.token

    async def _start_own(self, clock: Clock) -> None:
        from gateway.app import running  # a command that joins a gateway is spared this

        settings = self._settings or await asyncio.to_thread(self._read_settings, may_ask=False)
        self._settings = settings
        await asyncio.to_thread(self._logs.apply, settings)
        if not self._platforms:  # a short visit needs no port that anyone knows
            unlisted = settings.gateway.model_copy(update={"host": "127.0.0.1", "port": 0})
            settings = settings.model_copy(update={"gateway": unlisted})
        gateway = await self._own.enter_async_context(
            running(settings, self._home, clock, platforms=self._platforms, turns=self._turns)
        )
        if self._platforms:
            await self._own.enter_async_context(
                reloading(gateway, self._environ, self._stamps, self._logs)
            )
            await greet(gateway, settings)

    def _read_settings(self, *, may_ask: bool) -> Settings:
        if self._turns:
            return settings_with_model(self._home, may_ask=may_ask)
        return read_settings(self._home)
