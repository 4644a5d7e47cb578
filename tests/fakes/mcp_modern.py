"""A server made with the SDK, which speaks the protocol that has no handshake."""

from typing import Annotated

from mcp.server import MCPServer
from mcp.server.mcpserver import Context, Elicit, Resolve
from pydantic import BaseModel

server = MCPServer("modern")


class Table(BaseModel):
    seats: int


def ask_for_a_table() -> Elicit[Table]:
    return Elicit("Which table?", Table)


@server.tool()
def book(table: Annotated[Table, Resolve(ask_for_a_table)]) -> Table:
    return table


@server.tool()
async def grow(context: Context) -> str:
    server.add_tool(lambda: "new", name="grown")
    await context.notify_tools_changed()
    return context.protocol_version


if __name__ == "__main__":
    server.run()
