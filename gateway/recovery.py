"""Clears up after processes that have died: this one's predecessor, or another machine's."""

import asyncio
from contextlib import suppress

from gateway.budget.meter import Budgets
from gateway.conversation import report_lost
from gateway.store import PROCESS_GONE, Store, StoreUnavailable


async def clear_up(store: Store, budgets: Budgets) -> None:
    with suppress(StoreUnavailable):  # then it is done the next time
        await report_lost(store)
        await budgets.recover()


async def keep_clearing_up(store: Store, budgets: Budgets) -> None:
    gone = asyncio.Event()
    with store.listen(PROCESS_GONE, gone.set):
        while await gone.wait():
            gone.clear()
            await clear_up(store, budgets)
