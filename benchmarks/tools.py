"""What heavy tool calls cost the gateway, and other chats. Run: python -m benchmarks.tools

Given a file of commands, one a line, it also times the permission rules. They are never run.
"""

import asyncio
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil

from config.paths import Home
from runtime.permissions.commands import command_action
from tests.fakes.clock import until
from tests.fakes.model import Call, FakeModel
from tests.fakes.telegram import FakeTelegram
from tests.harness import OWNER, Command, write_config
from workspaces.workspace import Workspace

CALLS = {
    "exec, printing 1 GB": Call("exec", {"command": "yes 0123456789 | head -c 1000000000"}),
    "read, the end of 500 MB": Call("read", {"path": "lines", "offset": 4_999_990}),
    "read, one line of 500 MB": Call("read", {"path": "line"}),
    "grep, 500 MB without a match": Call("grep", {"pattern": "hen", "path": "lines"}),
    "grep, 500 MB of matches": Call("grep", {"pattern": "x", "path": "lines"}),
    "grep, one line of 500 MB": Call("grep", {"pattern": "x", "path": "line"}),
    "exec, true": Call("exec", {"command": "true"}),
}
BYSTANDERS = range(2000, 2400)  # each writes once, so that no rate limit is measured


async def heavy_calls(home):
    def script(request):
        name = request.latest.rpartition("\n")[2]
        return [CALLS[name]] if name in CALLS else "Done."

    async def reply_time(user, text):
        began, before = time.perf_counter(), telegram.texts(user).count("Done.")
        telegram.say(user, text)
        await until(lambda: telegram.texts(user).count("Done.") > before, limit=120)
        return time.perf_counter() - began

    async with FakeTelegram() as telegram, FakeModel() as model:
        people = f"owners = [{OWNER}]\nallow_from = {list(BYSTANDERS)}"
        write_config(home, telegram, model, people=people, provider="anthropic")
        model.script, command, bystanders = script, Command(home), iter(BYSTANDERS)
        gateway = psutil.Process((await command.serve()).pid)
        for name, unit in (("lines", b"x" * 99 + b"\n"), ("line", b"x" * 100)):
            with (home.agent("main") / name).open("wb") as file:
                file.writelines(unit * 10_000 for _ in range(500))
                file.flush()
                os.fsync(file.fileno())
        await reply_time(OWNER, "hi")
        idle = gateway.memory_info().rss
        for name in CALLS:
            await asyncio.sleep(3)  # the owner's chat has a rate limit too
            Path(f"/proc/{gateway.pid}/clear_refs").write_text("5")  # resets the peak
            call, others = asyncio.create_task(reply_time(OWNER, name)), []
            while not call.done():
                others.append(await reply_time(next(bystanders), "hi"))
                await asyncio.wait([call], timeout=0.1)
            status = Path(f"/proc/{gateway.pid}/status").read_text()
            peak = int(status.partition("VmHWM:")[2].split()[0]) * 1024
            print(
                f"{name}: {call.result():.2f} s, {(peak - idle) / 1e6:+.0f} MB, "
                f"slowest other reply {max(others) * 1000:.0f} ms"
            )
        await command.close()


def rules(home, file):
    workspace, times = Workspace(home, "main", None, home.media("main")), []
    command_action("true", workspace.root, workspace)
    for line in file.read_text().splitlines():
        began = time.perf_counter()
        command_action(line, workspace.root, workspace)
        times.append((time.perf_counter() - began) * 1000)
    mean, p99 = statistics.mean(times), statistics.quantiles(times, n=100)[-1]
    print(f"{len(times)} commands: mean {mean:.2f} ms, p99 {p99:.2f} ms, max {max(times):.2f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        scratch = Home(Path(folder) / "home")
        asyncio.run(heavy_calls(scratch))
        for argument in sys.argv[1:]:
            rules(scratch, Path(argument))
