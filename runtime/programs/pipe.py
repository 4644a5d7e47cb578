"""A child process that speaks in lines of JSON, and that cannot outlive the gateway."""

import asyncio
import json
import os
import signal
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from runtime.messages import Json

MAX_LINE = 64 * 2**20
_LAST_WORDS = 300
# Its input closes when the gateway dies, however that happens.
_WATCH = 'read _; kill -KILL "-$0"'


class Ended(Exception):
    """The program has gone, or makes no sense. The message says what is known of why."""


class Pipe:
    def __init__(self, scratch: Path) -> None:
        self._scratch, self._errors = scratch, scratch / "errors.log"
        self._children: list[Process] = []

    @property
    def is_open(self) -> bool:
        return bool(self._children) and self._children[0].returncode is None

    @property
    def pid(self) -> int | None:
        return self._children[0].pid if self._children else None

    async def open(self, argv: Sequence[str | Path], env: Mapping[str, str], cwd: Path) -> None:
        own = dict.fromkeys(("TMPDIR", "XDG_CACHE_HOME"), str(self._scratch))
        with await asyncio.to_thread(self._errors.open, "wb") as errors:
            program = await asyncio.create_subprocess_exec(
                *argv,
                stdin=PIPE,
                stdout=PIPE,
                stderr=errors,
                env={**env, **own},
                cwd=cwd,
                limit=MAX_LINE,
                start_new_session=True,
            )
            self._children.append(program)
        watch = ("/bin/sh", "-c", _WATCH, str(program.pid))
        self._children.append(
            await asyncio.create_subprocess_exec(
                *watch, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, env={}, start_new_session=True
            )
        )

    def write(self, line: str) -> None:
        """If the program has gone, the next `read` says so."""
        if self.is_open and (stdin := self._children[0].stdin):
            stdin.write(line.encode())

    async def read(self) -> Json:
        program = self._children[0]
        assert program.stdout
        try:
            if line := await program.stdout.readline():
                message: Json = json.loads(line)
                return message
        except ValueError:
            raise Ended(f"it wrote a line that is not JSON, or over {MAX_LINE:,} bytes") from None
        said = (await asyncio.to_thread(self._errors.read_text, errors="replace")).strip()
        raise Ended(said.rpartition("\n")[2][-_LAST_WORDS:] or f"status {await program.wait()}")

    def kill(self) -> None:
        """It has nothing to save, so it gets no time to."""
        for child in self._children:
            if child.returncode is None:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(child.pid, signal.SIGKILL)

    async def reap(self) -> None:
        for child in self._children:
            await child.communicate(b"")  # unread output would keep it from being reaped
