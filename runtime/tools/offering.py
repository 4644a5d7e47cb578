"""Which tools a turn has."""

from collections.abc import Sequence

from runtime.tools.base import Tool
from runtime.turn import Turn


async def tools_for(turn: Turn, installed: Sequence[Tool], *, defer: bool = True) -> list[Tool]:
    """Those that can work here, for this sender. Every runtime asks this.

    With `defer`, MCP tools past ten come marked as `deferred`, along with `tool_search`.
    """
    own = [tool for tool in installed if tool.offered(turn.rights, turn.kit, private=turn.private)]
    return own + await turn.kit.mcp.tools(turn, defer=defer) if turn.kit.mcp else own
