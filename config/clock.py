"""Time, as an object that is handed to whatever needs it, so that tests can replace it."""

import asyncio
import random
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager
from typing import Protocol

MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR


class Timer(Protocol):
    def cancel(self) -> None: ...


class Clock:
    """The system's clock. A substitute overrides `now`, `monotonic` and `call_later`."""

    def now(self) -> float:
        """Seconds since the epoch: for whatever is stored or shown."""
        return time.time()

    def monotonic(self) -> float:
        """Seconds that never run backwards: for intervals within one process."""
        return time.monotonic()

    def call_later(self, seconds: float, callback: Callable[[], object]) -> Timer:
        return asyncio.get_running_loop().call_later(seconds, callback)

    async def sleep(self, seconds: float) -> None:
        if seconds <= 0:
            return
        woken = asyncio.Event()
        timer = self.call_later(seconds, woken.set)
        try:
            await woken.wait()
        finally:
            timer.cancel()

    @asynccontextmanager
    async def timeout(
        self, seconds: float, *, unless: Callable[[], object] = bool
    ) -> AsyncIterator[Callable[[], None]]:
        """Raise TimeoutError after `seconds`.

        The count restarts when the yielded value is called, or if `unless()` holds at its end.
        """
        async with asyncio.timeout(None) as scope:
            deadline = self.monotonic() + seconds
            timer: Timer

            def restart() -> None:
                nonlocal deadline
                deadline = self.monotonic() + seconds

            def check() -> None:
                nonlocal timer
                if unless():
                    restart()
                if (left := deadline - self.monotonic()) > 0:
                    timer = self.call_later(left, check)
                else:
                    scope.reschedule(0)

            timer = self.call_later(seconds, check)
            try:
                yield restart
            finally:
                timer.cancel()


def backoff(first: float, longest: float) -> Iterator[float]:
    """Waits that double up to `longest`, with jitter so that many waiters spread out."""
    wait = first
    while True:
        yield wait * random.uniform(0.75, 1)
        wait = min(wait * 2, longest)
