"""Long polling that confirms an update only once it is stored."""

import asyncio

from telegram.error import TelegramError

from channels.base import Accept, Notes, NotStored
from channels.telegram.intake import FIRST_RETRY, LONGEST_RETRY, Intake
from channels.telegram.transport import Api
from channels.telegram.webhook import OURS
from config.clock import Clock, backoff

POLL_FOR = 25


class Poller:
    def __init__(self, api: Api, intake: Intake, clock: Clock) -> None:
        self._api = api
        self._intake = intake
        self._clock = clock
        self._offset: int | None = None

    async def run(self, accept: Accept, notes: Notes | None, background: asyncio.TaskGroup) -> None:
        intake, waits = self._intake, backoff(FIRST_RETRY, LONGEST_RETRY)
        self._offset = None  # other processes may have received for weeks since
        left_a_webhook = notes and (await notes.read()).get(OURS)
        while True:
            # While in doubt, ask for an answer at once rather than learn after a long poll.
            settled = intake.vitals.health.state == "connected"
            try:
                if notes and left_a_webhook:
                    await self._api.delete_webhook()
                    await notes.write(OURS, left_a_webhook := "")
                await self._poll(POLL_FOR if settled else 0, accept, background)
            except (TelegramError, NotStored) as error:
                await self._clock.sleep(max(intake.note_trouble(error), next(waits)))
                continue
            # A quick poll can succeed even while a rival breaks every long one.
            intake.note_contact(is_proof=settled)
            if settled:
                waits = backoff(FIRST_RETRY, LONGEST_RETRY)

    async def _poll(self, wait: int, accept: Accept, background: asyncio.TaskGroup) -> None:
        me = await self._intake.identify()
        # An offset is used once and never kept: after an idle week ids restart at random, and an
        # old one would confirm updates unseen. If this call fails, the worst case is a repeat.
        offset, self._offset = self._offset, None
        updates = await self._api.raw_updates(offset, wait)
        for update in updates:
            await self._intake.hand_over(update, me, accept)
            self._offset = update["update_id"] + 1
            if query := update.get("callback_query"):
                background.create_task(self._intake.stop_spinner(query))
        if wait and not updates and self._intake.misses_mentions():
            await self._intake.identify(
                afresh=True
            )  # so that the warning ends once privacy mode is off
