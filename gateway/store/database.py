"""One SQLite connection on a thread of its own, where writes that wait together share a sync."""

import asyncio
import queue
import sqlite3
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from gateway.store.protocol import StoreUnavailable

T = TypeVar("T")


@dataclass
class _Job:
    run: Callable[[sqlite3.Connection], Any]
    writes: bool
    then: Callable[[Any], object] | None
    future: asyncio.Future[Any]
    result: Any = None
    error: Exception | None = None


class Database:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._loop = asyncio.get_running_loop()
        self._jobs: queue.SimpleQueue[list[_Job] | None] = queue.SimpleQueue()
        self._gathered: list[_Job] = []
        self._thread = threading.Thread(target=self._serve, name="store", daemon=True)
        self._thread.start()

    def submit(
        self,
        run: Callable[[sqlite3.Connection], T],
        *,
        writes: bool = False,
        then: Callable[[T], object] | None = None,
    ) -> asyncio.Future[T]:
        """`then` gets the result on the event loop, even if the caller has been cancelled."""
        job = _Job(run, writes, then, self._loop.create_future())
        if not self._gathered:
            self._loop.call_soon(self._hand_over)
        self._gathered.append(job)
        return job.future

    def _hand_over(self) -> None:
        """Once for each round of the event loop, since waking the thread costs more than a job."""
        self._jobs.put(self._gathered)
        self._gathered = []

    async def close(self) -> None:
        self._hand_over()
        self._jobs.put(None)
        await asyncio.to_thread(self._thread.join)

    def _serve(self) -> None:
        closing = False
        while not closing:
            taken = [self._jobs.get()]
            while not self._jobs.empty():
                taken.append(self._jobs.get())
            jobs, closing = [job for some in taken for job in some or ()], None in taken
            if writes := [job for job in jobs if job.writes]:
                self._attempt(writes)
            for job in jobs:
                if not job.writes:
                    self._attempt([job])
            self._loop.call_soon_threadsafe(_resolve, jobs)
        self._connection.close()

    def _attempt(self, jobs: list[_Job]) -> None:
        try:
            with self._connection:
                if jobs[0].writes:
                    self._connection.execute("BEGIN IMMEDIATE")
                for job in jobs:
                    job.result = job.run(self._connection)
        except Exception as error:  # noqa: BLE001 - raised again in the caller
            if len(jobs) > 1:  # one bad job must not fail those that shared its transaction
                for job in jobs:
                    self._attempt([job])
            elif isinstance(error, sqlite3.DatabaseError):
                jobs[0].error = StoreUnavailable(str(error))
            else:
                jobs[0].error = error


def _resolve(jobs: list[_Job]) -> None:
    for job in jobs:
        if job.then and not job.error:
            job.then(job.result)
        if job.future.cancelled():
            continue
        if job.error:
            job.future.set_exception(job.error)
        else:
            job.future.set_result(job.result)
