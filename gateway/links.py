"""Builds a channel for each account, and keeps it receiving. None can stop another."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import dataclass

from channels.base import Accept, Channel, Health, MenuEntry, NotStored, Remembering
from channels.messages import via
from config.clock import Clock, backoff
from config.settings import Settings
from gateway import plugins
from gateway.store import Put, Store, StoreUnavailable

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Notes:
    store: Store
    prefix: str

    async def read(self) -> dict[str, str]:
        found = await self.store.scan(self.prefix)
        return {key.removeprefix(self.prefix): record.value for key, record in found.items()}

    async def write(self, key: str, value: str, ttl: float | None = None) -> None:
        try:
            await self.store.commit(Put(self.prefix + key, value, ttl))
        except StoreUnavailable as error:
            raise NotStored(str(error)) from error


async def build(
    settings: Settings, store: Store, clock: Clock
) -> tuple[dict[str, Channel], dict[str, Health]]:
    """By `Address.via`: the channels, and why any could not be built."""
    channels, broken = {}, {}
    for name in settings.channels:
        for account, own in settings.accounts_on(name).items():
            link = via(name, account)
            try:
                channel = await asyncio.to_thread(plugins.channel_plugin(name).build, own, clock)
            except Exception as error:  # noqa: BLE001 (it is named, and the others go on)
                log.error("%s cannot start: %s", link, error)
                broken[link] = Health(state="failed", detail=str(error))
                continue
            if isinstance(channel, Remembering):
                channel.keep_notes_in(_Notes(store, f"notes:{link} "))
            channels[link] = channel
    return channels, broken


async def receive(
    link: str, channel: Channel, accept: Accept, menu: Sequence[MenuEntry], clock: Clock
) -> None:
    for wait in backoff(1, 60):
        try:
            await channel.receive(accept, menu)
        except Exception:  # one faulty channel must stop neither the others nor itself for good
            log.exception("Receiving from %s failed, and starts again", link)
        await clock.sleep(wait)
