from dataclasses import fields, replace

from runtime.mcp.pool import Pool
from runtime.mcp.server import Site
from runtime.mcp.shelf import Shelf
from runtime.tools.offering import tools_for
from runtime.turn import Turn
from tests.fakes.clock import until
from tests.fakes.mcp import FakeMcp
from tests.fakes.mcp_tools import tool
from tests.mcp_bench import write_servers


async def test_a_runtime_that_does_not_defer_gets_every_schema(bench, clock):
    pool = Pool(Site(bench.home, clock), [bench.root], lambda: None)
    kit = replace(bench.kit, mcp=Shelf(pool, bench.root))
    blank = dict.fromkeys(field.name for field in fields(Turn))
    turn = Turn(**blank | {"kit": kit, "rights": bench.rights, "workspace": bench.workspace})
    async with FakeMcp() as remote:
        remote.tools = [tool(f"t{number}") for number in range(30)]
        write_servers(bench.home.mcp_file, web={"url": remote.url})
        tools = await until(lambda: tools_for(turn, [], defer=False), limit=60)
        assert len(tools) == 31 and not any(each.deferred for each in tools)
        assert await bench.use(tools[0], text="hi") == "t0: hi"
        await pool.close()
