"""The one place that knows which store is in use."""

import logging

from config.clock import Clock
from config.paths import Home
from config.settings import StoreSettings
from gateway.store.protocol import Store
from gateway.store.sqlite import SqliteStore

log = logging.getLogger(__name__)


async def open_store(settings: StoreSettings, home: Home, clock: Clock) -> Store:
    if not settings.url:
        return await SqliteStore.open(home.state, clock)
    from gateway.store.redis.store import RedisStore

    if (home.state / "roost.db").exists():
        log.warning("What is in state/roost.db is not used. `roost store migrate redis` moves it.")
    return await RedisStore.open(settings, home, clock)
