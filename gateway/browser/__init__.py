"""Which browser a conversation works in. This much is loaded at start; the rest on first use."""

import asyncio
import itertools
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING

from config import extras
from config.clock import Clock
from config.settings import Backend, ToolSettings
from runtime.tools.base import ToolError

if TYPE_CHECKING:
    from runtime.browser.own import OwnBrowser

EXTENSION = Path(__file__).with_name("extension")
_MAX_BROWSERS, _MAX_PLACES = 4, 1_000
_MAX_PICTURING = 2  # pages that become pictures at once, each in a Chromium of its own
_GRACE = 1.5  # seconds to close in good order


@dataclass(frozen=True)
class Request:
    action: str
    url: str = ""
    ref: str = ""
    text: str = ""
    tab: str = ""
    offset: int = 0
    send: bool = False
    use: Backend | None = None

    @property
    def goes_somewhere(self) -> bool:
        return bool(self.url) and self.action not in ("download", "close", "tabs")


@dataclass
class Place:
    """Where a session left off. Tabs do not outlast a restart, so neither does this."""

    tabs: dict[Backend, str] = field(default_factory=dict)
    found: str = ""  # a tab that it only came upon, which may be the owner's or another session's
    sites: dict[str, str] = field(default_factory=dict)  # by tab, what the owner has allowed there
    refs_used: int = 0  # none is used twice, so a stale one cannot hit anything


class Browsers:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._running: dict[Path, OwnBrowser] = {}
        self._places: dict[str, Place] = {}
        self._tab_numbers = itertools.count(1)  # a session may remember one from before a crash
        self.picturing = asyncio.Semaphore(_MAX_PICTURING)

    def place(self, session: str) -> Place:
        place = self._places[session] = self._places.pop(session, Place())
        if len(self._places) > _MAX_PLACES:
            del self._places[next(iter(self._places))]
        return place

    async def own(self, profile: Path, tools: ToolSettings) -> "OwnBrowser":
        kind = await asyncio.to_thread(_imported)
        if (last := self._running.get(profile)) and not last.keeps_to(tools):
            last.end()  # or a host that has been taken off the list would stay within reach
        if last and last.ending.is_set():
            await asyncio.wait([last.life])  # it holds the profile's lock
        self._running = {key: each for key, each in self._running.items() if not each.life.done()}
        if profile not in self._running:
            if len(self._running) >= _MAX_BROWSERS:
                raise ToolError(f"{_MAX_BROWSERS} browsers are in use already. Try again later.")
            self._running[profile] = kind(tools, profile, self._clock, self._tab_numbers)
        return self._running[profile]

    async def close(self) -> None:
        for browser in self._running.values():
            browser.end()
        if lives := [browser.life for browser in self._running.values()]:
            with suppress(TimeoutError):  # one that hangs ends when this process does
                async with self._clock.timeout(_GRACE):
                    await asyncio.wait(lives)


def is_enabled(tools: ToolSettings) -> bool:
    """The `browser` tool, or any of its parts."""

    def among(name: str, patterns: Iterable[str]) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in patterns)

    named = [each for each in (*tools.enable, *(tools.allow or ())) if each.startswith("browser")]
    named += ["browser"] * among("browser", tools.enable)
    return not all(among(name, tools.deny) for name in named)


def is_installed() -> bool:
    return extras.is_installed("browser")


def how_to_get_one() -> str:
    """This blocks."""
    return (
        "Roost's own browser is not installed. An owner can run "
        f"`{extras.install_command('browser')}` and restart, or pair theirs: see `roost browser`."
    )


def _imported() -> type["OwnBrowser"]:
    if not is_installed():
        raise ToolError(how_to_get_one())
    from runtime.browser.own import OwnBrowser

    return OwnBrowser
