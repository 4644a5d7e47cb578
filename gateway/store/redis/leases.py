"""Taking lanes from a queue's consumer group, and holding on to them.

A lease runs out by Redis's clock, so the waits here are real ones.
"""

import asyncio
import json
import time
from collections import Counter
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from gateway.store.listeners import Listeners
from gateway.store.protocol import (
    DUTY,
    PROCESS_GONE,
    Lane,
    Lease,
    LeaseLost,
    Process,
    StoreUnavailable,
    lost_key,
)
from gateway.store.redis.batches import Batches

_BEATS = 6  # in the time of a lease


class Leases:
    def __init__(self, batches: Batches, signals: Listeners, me: Process, seconds: float) -> None:
        self._batches, self._signals, self._seconds = batches, signals, seconds
        self._about = json.dumps(asdict(me))
        self._held: set[Lease] = set()
        self._wanted = Counter[str]()
        self._lapsed: set[str] = set()  # queues with a lane whose holder has gone silent
        self._others: set[str] = set()
        self._beating: asyncio.Task[None] | None = None

    async def start(self) -> None:
        await self._beat()
        self._beating = asyncio.create_task(self._keep_beating())

    async def claim(self, queue: str, duty: str | None = None) -> Lease:
        def lease_of(claimed: list[Any]) -> Lease:
            return Lease(Lane(queue, claimed[0]), int(claimed[1]))

        def give_back(claimed: list[Any]) -> None:
            self.release(lease_of(claimed))

        ready = asyncio.Event()
        self._wanted[queue] += 1
        try:
            with self._signals.added(f"ready:{queue}", lambda _: ready.set()):
                while True:
                    ready.clear()
                    op = "claim", queue, duty or False, queue in self._lapsed
                    with suppress(StoreUnavailable):
                        claimed = await self._batches.submit("write", *op, abandoned=give_back)
                        if not (claimed and claimed[2]):
                            self._lapsed.discard(queue)
                        if claimed:
                            self._held.add(lease := lease_of(claimed))
                            return lease
                    await ready.wait()
        finally:
            self._wanted -= Counter([queue])

    def release(self, lease: Lease) -> None:
        """If this does not get through, the lease runs out instead."""
        self._held.discard(lease)
        with suppress(StoreUnavailable):
            op = "release", [*_named(lease), lease.lane.queue.startswith(DUTY)]
            self._batches.submit("patient", *op)

    async def write(self, lease: Lease, op: str, *arguments: object) -> bool:
        """Waits until Redis takes it. On return the lease has at least half of its time left."""
        if lease not in self._held:
            raise LeaseLost(lease.lane.name)
        began, result = time.monotonic(), None
        while result is None:
            try:
                result = await self._batches.submit("patient", op, _named(lease), *arguments)
            except StoreUnavailable:
                if not self._beating or self._beating.done():
                    raise LeaseLost(lease.lane.name) from None
                await asyncio.sleep(self._seconds / _BEATS)
        # This process may have been frozen since, and what follows may be a send or a command.
        while result != "lost" and time.monotonic() - began > self._seconds / 3:
            began = time.monotonic()
            with suppress(StoreUnavailable):
                await self._beat()
        if result == "lost" or lease not in self._held:
            raise LeaseLost(lease.lane.name)
        return bool(result)

    async def stop(self) -> None:
        if self._beating:
            self._beating.cancel()
            await asyncio.wait([self._beating])
        for lease in list(self._held):
            self.release(lease)
        with suppress(StoreUnavailable, TimeoutError):
            await asyncio.wait_for(self._batches.submit("write", "leave"), 1)

    async def _keep_beating(self) -> None:
        while True:
            await asyncio.sleep(self._seconds / _BEATS)
            with suppress(StoreUnavailable):
                await self._beat()

    async def _beat(self) -> None:
        """It also makes up for lost signals."""
        held, wanted = list(self._held), list(self._wanted)
        op = "beat", self._about, [_named(lease) for lease in held], wanted
        lost, unread, lapsed, present = await self._batches.submit("patient", *op)
        for lease in (held[index] for index in lost if held[index] in self._held):
            self._held.remove(lease)
            self._signals.call(lost_key(lease))
        self._lapsed = set(lapsed)
        for queue in (*unread, *lapsed, *(each for each in wanted if each.startswith(DUTY))):
            self._signals.call(f"ready:{queue}")
        gone, self._others = self._others - set(present), set(present)
        if gone:
            self._signals.call(PROCESS_GONE)


def _named(lease: Lease) -> list[str]:
    return [lease.lane.queue, lease.lane.name, str(lease.token)]
