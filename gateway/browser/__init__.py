"""Which browser a conversation works in. This much is loaded at start; the rest on first use."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from config.clock import Clock
from config.settings import Backend, ToolSettings
from runtime.tools.base import ToolError

if TYPE_CHECKING:
    from runtime.browser.own import OwnBrowser

EXTENSION = Path(__file__).with_name("extension")
_MAX_BROWSERS, _MAX_PLACES = 4, 1_000
_GRACE = 1.5  # seconds to close in good order


@dataclass
class Place:
    """Where a session left off."""

    backend: Backend
    tabs: dict[Backend, str] = field(default_factory=dict)
    refs_used: int = 0


class Browsers:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._running: dict[Path, OwnBrowser] = {}
        self._places: dict[str, Place] = {}

    def place(self, session: str, at_first: Backend) -> Place:
        place = self._places[session] = self._places.pop(session, Place(at_first))
        if len(self._places) > _MAX_PLACES:
            del self._places[next(iter(self._places))]
        return place

    async def own(self, profile: Path, tools: ToolSettings) -> "OwnBrowser":
        kind = await asyncio.to_thread(_imported)
        if (last := self._running.get(profile)) and last.ending.is_set():
            await asyncio.wait([last.life])  # it holds the profile's lock
        self._running = {key: each for key, each in self._running.items() if not each.life.done()}
        if profile not in self._running:
            if len(self._running) >= _MAX_BROWSERS:
                raise ToolError(f"{_MAX_BROWSERS} browsers are in use already. Try again later.")
            self._running[profile] = kind(tools, profile, self._clock)
        return self._running[profile]

    async def close(self) -> None:
        for browser in self._running.values():
            browser.end()
        if lives := [browser.life for browser in self._running.values()]:
            with suppress(TimeoutError):  # one that hangs ends when this process does
                async with self._clock.timeout(_GRACE):
                    await asyncio.wait(lives)


def _imported() -> type["OwnBrowser"]:
    if not find_spec("playwright"):
        raise ToolError(
            "Your own browser is not installed. An owner can run `uv sync --inexact --extra "
            "browser` in Roost's folder and restart, or pair theirs for use=extension."
        )
    from runtime.browser.own import OwnBrowser

    return OwnBrowser
