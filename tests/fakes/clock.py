import asyncio
import heapq
import itertools
import time
from datetime import datetime

from config.clock import Clock


class _Timer:
    def __init__(self, callback):
        self.callback = callback

    def cancel(self):
        self.callback = None


class FakeClock(Clock):
    """Stands still until a test moves it."""

    def __init__(self, start="2030-05-01T09:00Z"):
        self._epoch = datetime.fromisoformat(start).timestamp()
        self._elapsed = 0.0
        self._timers = []
        self._order = itertools.count()

    def now(self):
        return self._epoch + self._elapsed

    def monotonic(self):
        return self._elapsed

    def call_later(self, seconds, callback):
        timer = _Timer(callback)
        heapq.heappush(self._timers, (self._elapsed + seconds, next(self._order), timer))
        return timer

    def set(self, moment):
        """Change the date without firing timers, as if the machine had been asleep."""
        self._epoch = datetime.fromisoformat(moment).timestamp() - self._elapsed

    async def advance(self, seconds):
        """Jump ahead, firing each timer that falls due."""
        self._elapsed += seconds
        while self._timers and self._timers[0][0] <= self._elapsed:
            if callback := heapq.heappop(self._timers)[2].callback:
                callback()
        await asyncio.sleep(0)

    async def until(self, condition, step=0.05):
        """Let time pass, `step` seconds between looks, until `condition` holds."""
        return await until(condition, between=lambda: self.advance(step))


async def until(condition, limit=60, between=None):
    """Return the first true value of `condition`, which may be async. `limit` is real seconds."""
    began = time.monotonic()
    while True:
        result = condition()
        if asyncio.iscoroutine(result):
            result = await result
        if result:
            return result
        waited = time.monotonic() - began
        assert waited < limit, f"still not true after {limit} s"
        if between:
            await asyncio.sleep(0.003)
            await between()
        else:  # a long wait is for another process, which needs the processor
            await asyncio.sleep(min(0.003 + waited / 20, 0.05))
