"""Which tools a turn has."""

from collections.abc import Sequence

from runtime.tools.base import Tool
from runtime.turn import Turn


async def tools_for(turn: Turn, installed: Sequence[Tool]) -> list[Tool]:
    """Those that can work here, for this sender. MCP tools past ten are marked as `deferred`."""
    own = [tool for tool in installed if tool.offered(turn.rights, turn.kit, private=turn.private)]
    return own + await turn.kit.mcp.tools(turn) if turn.kit.mcp else own
