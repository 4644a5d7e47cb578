"""Each runtime's models. Nothing of a program is loaded until one of them is used."""

import asyncio
import importlib
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext
from typing import TYPE_CHECKING

from config.clock import MINUTE, Clock
from config.paths import Home
from config.settings import Endpoint, RuntimeName
from runtime.models.base import ModelError
from runtime.models.link import Link, _collector_paused
from runtime.models.pool import Models
from runtime.programs.kinds import KINDS, Kind
from runtime.programs.places import Places

if TYPE_CHECKING:
    from runtime.programs.model import ProgramModel

Runtimes = Mapping[RuntimeName, Models]
_SILENCE = 15 * MINUTE  # a program passes on no sign of life while its model reasons


@asynccontextmanager
async def runtimes(home: Home, clock: Clock) -> AsyncIterator[Runtimes]:
    places = Places(home.state / "runtimes" / "running", clock)
    models: dict[RuntimeName, Models] = {"roost": Models(home, clock)}
    models |= {name: _ProgramModels(home, clock, kind, places) for name, kind in KINDS.items()}
    async with AsyncExitStack() as stack:
        stack.push_async_callback(places.close)
        for each in models.values():
            stack.push_async_callback(each.close)
        yield models


class _ProgramModels(Models):
    def __init__(self, home: Home, clock: Clock, kind: Kind, places: Places) -> None:
        super().__init__(home, clock)
        self._kind, self._places = kind, places

    def _link(self, endpoint: Endpoint) -> Link:
        key = tuple(getattr(endpoint, name) for name in Endpoint.model_fields)
        if key not in self._links:
            self._links[key] = _ProgramLink(
                endpoint, self._home, self._clock, self._importing, self._kind, self._places
            )
        return self._links[key]


class _ProgramLink(Link):
    def __init__(
        self,
        endpoint: Endpoint,
        home: Home,
        clock: Clock,
        importing: asyncio.Lock,
        kind: Kind,
        places: Places,
    ) -> None:
        super().__init__(endpoint, home, clock, importing)
        self._kind, self._places = kind, places
        self.longest_silence = _SILENCE

    def _build(self) -> "ProgramModel":
        kind = self._kind
        if not (binary := kind.find()):
            raise ModelError("setup", kind.absence)
        name = f"runtime.programs.{kind.name.replace('-', '_')}"
        with nullcontext() if name in sys.modules else _collector_paused():
            from runtime.programs.model import ProgramModel

            module = importlib.import_module(name)
        return ProgramModel(kind, binary, module.Program, self._endpoint, self._home, self._places)
