"""One workspace's MCP tools, as a turn gets them."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from runtime.mcp import Unavailable, search
from runtime.mcp.definitions import Definition
from runtime.mcp.listing import Listing, prefix_of
from runtime.mcp.pool import Pool
from runtime.mcp.server import Server
from runtime.mcp.tools import READER, tools_of
from runtime.tools.base import Tool
from runtime.turn import Turn

_MAX_IN_PROMPT = 10


@dataclass(frozen=True)
class _Made:
    definition: Definition
    listing: Listing | None
    tools: Sequence[Tool]

    @cached_property
    def deferred(self) -> dict[str, Tool]:
        return {tool.name: replace(tool, deferred=True) for tool in self.tools}


class Shelf:
    def __init__(self, pool: Pool, folder: Path) -> None:
        self._pool, self._folder = pool, folder
        self._made: dict[str, _Made] = {}  # by server

    async def tools(self, turn: Turn) -> list[Tool]:
        await self._pool.refresh()
        usable = [
            (definition, server)
            for definition, server in self._pool.running.get(self._folder, ())
            if definition.settings and turn.rights.covers(definition.settings.rights)
        ]
        if not usable:
            return []
        for _, server in usable:
            server.wake()

        def permitted() -> list[Tool]:
            every = (tool for each in usable for tool in self._make(*each).tools)
            return [tool for tool in every if turn.kit.permits(tool.name.lower())]

        async def after(starting: Sequence[str]) -> list[Tool]:
            await asyncio.gather(*(_started(new[name]) for name in starting))
            return permitted()

        tools, new = permitted(), {prefix_of(each.name): each for _, each in usable if each.is_new}
        are_many = sum(t.spec.description != READER.description for t in tools) > _MAX_IN_PROMPT
        is_denied = any(fnmatchcase(search.NAME, pattern) for pattern in turn.kit.tools.deny)
        if is_denied or not (are_many or new):
            return tools
        finder = search.tool_search(tools if are_many else (), list(new), after)
        if not are_many:
            return [*tools, finder]
        hidden = {k: v for each in usable for k, v in self._make(*each).deferred.items()}
        rest = {tool.name: tool for tool in tools}
        loaded = [rest.pop(name) for name in await turn.conversation.loaded_tools() if name in rest]
        return [finder, *loaded, *(hidden[name] for name in rest)]

    def _make(self, definition: Definition, server: Server) -> _Made:
        made = self._made.get(server.name)
        if not (made and made.definition is definition and made.listing is server.listing):
            assert definition.settings
            tools = tools_of(server, definition.settings)
            made = self._made[server.name] = _Made(definition, server.listing, tools)
        return made


async def _started(server: Server) -> None:
    with suppress(Unavailable):
        await server.connected()
