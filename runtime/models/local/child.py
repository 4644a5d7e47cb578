"""A child process that gets one job on standard input and answers in JSON lines.

The child ends when that pipe closes, so it cannot outlive this process, even one that is killed.
"""

import asyncio
import json
import os
import signal
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, Self

_LOG_LIMIT = 5_000_000
_LOG_EXCERPT = 200_000


class Child:
    def __init__(self, process: asyncio.subprocess.Process, log: Path, log_start: int) -> None:
        self._process = process
        self._log = log
        self._log_start = log_start

    @classmethod
    async def start(
        cls, program: list[str], job: Mapping[str, object], env: Mapping[str, str], log: Path
    ) -> Self:
        with await asyncio.to_thread(_open_log, log) as errors:
            log_start = errors.tell()
            process = await asyncio.create_subprocess_exec(
                sys.executable,
                "-P",  # a folder called config in the working directory is not ours
                *program,
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=errors,
                env=env,
                start_new_session=True,  # out of reach of the terminal's Ctrl-C
            )
        assert process.stdin
        process.stdin.write(json.dumps(job).encode() + b"\n")
        return cls(process, log, log_start)

    @property
    def alive(self) -> bool:
        return self._process.returncode is None

    @property
    def ending(self) -> str:
        """How it ended, to complete a sentence."""
        code = self._process.returncode or 0
        if code == -signal.SIGKILL:
            return "was killed, probably for lack of memory"
        return f"crashed ({signal.strsignal(-code)})" if code < 0 else f"ended with status {code}"

    async def receive(self) -> dict[str, Any] | None:
        """The next message, or None once the child has ended."""
        assert self._process.stdout
        if line := await self._process.stdout.readline():
            return dict(json.loads(line))
        await self._process.wait()
        return None

    async def logged(self) -> str:
        """The beginning of what it wrote to the log."""

        def read() -> str:
            with self._log.open("rb") as file:
                file.seek(self._log_start)
                return file.read(_LOG_EXCERPT).decode(errors="replace")

        return await asyncio.to_thread(read)

    async def stop(self, grace: float = 0) -> None:
        """Ask it to end, and kill it after `grace` seconds."""
        assert self._process.stdin
        self._process.stdin.close()
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._process.wait(), grace)
        finally:
            if self.alive:
                # Process.kill would reap a child that has just died, behind asyncio's back.
                with suppress(ProcessLookupError):
                    os.kill(self._process.pid, signal.SIGKILL)
        await self._process.communicate()


def _open_log(log: Path) -> BinaryIO:
    log.parent.mkdir(parents=True, exist_ok=True)
    if log.exists() and log.stat().st_size > _LOG_LIMIT:
        log.replace(log.with_suffix(".old.log"))
    return log.open("ab")
