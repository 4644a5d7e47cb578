"""Runs the real `roost run`, and has it kill itself at a chosen step.

A step is the moment just before, or just after, a durable write. Importing Roost takes seconds,
so this process does that once and forks for each run. It reads "HOME STEP" lines (0: never die)
and answers each with the child's process id, then its exit status.
"""

import asyncio
import itertools
import os
import signal
import sys

from tests.fakes.clock import until


def serve_forks():
    import openai.resources  # noqa: F401

    import channels.telegram.adapter  # noqa: F401
    import gateway.cli.hosting  # noqa: F401
    import runtime.models.openai  # noqa: F401

    for line in sys.stdin:
        home, step = line.rsplit(maxsplit=1)
        if not (child := os.fork()):
            _run(home, int(step))
        print(child, flush=True)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


def _run(home, fatal_step):
    from gateway.cli import main
    from gateway.store import jsonl
    from gateway.store.sqlite import SqliteStore

    steps = itertools.count(1)
    commit, append_lines = SqliteStore.commit, jsonl.append_lines

    def step(last_act=lambda: None):
        if next(steps) == fatal_step:
            last_act()
            os.kill(os.getpid(), signal.SIGKILL)

    async def watched_commit(*arguments, **options):
        step()
        applied = await commit(*arguments, **options)
        step()
        return applied

    def watched_append(path, lines):
        def tear():
            data = "".join(f"{line}\n" for line in lines).encode()
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("ab") as file:
                file.write(data[: len(data) * 2 // 3])

        step(tear)
        append_lines(path, lines)
        step()

    SqliteStore.commit, jsonl.append_lines = watched_commit, watched_append
    os.environ["ROOST_HOME"] = home
    try:
        main(["run", "--no-chat"], standalone_mode=False)
        os._exit(0)
    finally:
        os._exit(1)


class Doomed:
    async def __aenter__(self):
        pipe = asyncio.subprocess.PIPE
        self._forker = await asyncio.create_subprocess_exec(
            sys.executable, "-m", __name__, stdin=pipe, stdout=pipe
        )
        self._exit = None
        return self

    async def __aexit__(self, *_):
        await self.kill()
        self._forker.stdin.close()
        await self._forker.wait()

    async def start(self, home, fatal_step=0):
        self._forker.stdin.write(f"{home.root} {fatal_step}\n".encode())
        self.pid = int(await self._forker.stdout.readline())
        self._exit = asyncio.create_task(self._forker.stdout.readline())

    @property
    def dead(self):
        return self._exit is None or self._exit.done()

    async def kill(self, number=signal.SIGKILL):
        """Returns the exit status."""
        if not self.dead:
            os.kill(self.pid, number)
        await until(lambda: self.dead)
        return self._exit and int(self._exit.result())


if __name__ == "__main__":
    serve_forks()
