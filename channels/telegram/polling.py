"""Long polling that confirms an update only once it is stored."""

import asyncio
import logging
import re
from collections.abc import Sequence
from http import HTTPStatus

from telegram import User
from telegram.error import TelegramError

from channels.base import Accept, Health, MenuEntry, NotStored
from channels.telegram.translate import translate
from channels.telegram.transport import Api, Json, Rejected, understood
from config.clock import MINUTE, Clock, backoff

log = logging.getLogger(__name__)

POLL_FOR = 25
FIRST_RETRY, LONGEST_RETRY = 0.25, 3
RETRY_WHEN_FAILED = 30
TRIES_PER_UPDATE = 3
MAX_COMMANDS, MAX_COMMAND_DESCRIPTION = 100, 256

_PRIVACY_MODE = (
    "privacy mode is on, so plain @mentions will not arrive from groups where the bot is not an "
    "admin. Make it an admin, or send /setprivacy to @BotFather, choose Disable, and add the bot "
    "to each group again"
)
_SECOND_POLLER = (
    "another program is polling with this bot's token, most likely a second Roost. "
    "Stop it, or give each its own bot"
)
_WEBHOOK = (
    "a webhook is set for this bot, so Telegram refuses polling. "
    "Remove it with the Bot API's deleteWebhook, or use another bot"
)


class Poller:
    def __init__(self, api: Api, clock: Clock, *, serves_groups: bool) -> None:
        self.health = Health(state="starting")
        self._api = api
        self._clock = clock
        self._serves_groups = serves_groups
        self._me: User | None = None
        self._offset: int | None = None
        self._logged = ""

    async def run(self, accept: Accept, menu: Sequence[MenuEntry]) -> None:
        async with asyncio.TaskGroup() as background:
            background.create_task(self._set_menu(menu))
            waits = backoff(FIRST_RETRY, LONGEST_RETRY)
            while True:
                # While in doubt, ask for an answer at once rather than learn after a long poll.
                settled = self.health.state == "connected"
                try:
                    await self._poll(POLL_FOR if settled else 0, accept, background)
                except (TelegramError, NotStored) as error:
                    await self._clock.sleep(max(self._note_trouble(error), next(waits)))
                    continue
                self._note_contact()
                if settled:  # a quick poll can succeed even while a rival breaks every long one
                    waits = backoff(FIRST_RETRY, LONGEST_RETRY)
                    self._log(self.health.detail)

    async def _poll(self, wait: int, accept: Accept, background: asyncio.TaskGroup) -> None:
        me = self._me or await self._identify()
        # An offset is used once and never kept: after an idle week ids restart at random, and an
        # old one would confirm updates unseen. If this call fails, the worst case is a repeat.
        offset, self._offset = self._offset, None
        updates = await self._api.raw_updates(offset, wait)
        for update in updates:
            await self._hand_over(update, me, accept)
            self._offset = update["update_id"] + 1
            if query := update.get("callback_query"):
                background.create_task(self._stop_spinner(query))
        if wait and not updates and self._misses_mentions():
            await self._identify()  # so that the warning ends once privacy mode is off

    async def _identify(self) -> User:
        self._me = await understood(self._api.get_me(), User)
        if self._misses_mentions() and self.health.last_contact is None:
            self._log(_PRIVACY_MODE)
        return self._me

    async def _hand_over(self, update: Json, me: User, accept: Accept) -> None:
        """Only a store that is down may hold up the queue; one bad update may not."""
        try:
            arrival = translate(update, me)
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            log.error("Skipped Telegram update %s, unreadable: %r", update["update_id"], error)
            return
        if arrival is None:
            return
        for attempt in range(1, TRIES_PER_UPDATE + 1):
            try:
                await accept(arrival)
                return
            except NotStored:
                raise
            except Exception:
                log.exception("Telegram update %s failed on try %d", update["update_id"], attempt)
                await self._clock.sleep(FIRST_RETRY * attempt)
        log.error("Skipped Telegram update %s, which keeps failing", update["update_id"])

    async def _stop_spinner(self, query: Json) -> None:
        try:
            await self._api.answer_callback_query(query["id"])
        except (TelegramError, LookupError, TypeError) as error:
            log.debug("A button press went unanswered, so its spinner will time out: %r", error)

    async def _set_menu(self, menu: Sequence[MenuEntry]) -> None:
        commands = [
            (entry.name, (entry.description.strip() or entry.name)[:MAX_COMMAND_DESCRIPTION])
            for entry in menu
            if re.fullmatch(r"[a-z0-9_]{1,32}", entry.name)
        ][:MAX_COMMANDS]
        if left_out := len(menu) - len(commands):
            log.info("%d commands do not fit Telegram's menu; they work when typed", left_out)
        for wait in backoff(5, 5 * MINUTE):
            try:
                await self._api.set_my_commands(commands)
                return
            except TelegramError as error:
                if isinstance(error, Rejected) and error.final:
                    log.warning("The command menu was refused; typed commands work. %s", error)
                    return
                await self._clock.sleep(max(wait, _imposed_wait(error)))

    def _misses_mentions(self) -> bool:
        return bool(self._serves_groups and self._me and not self._me.can_read_all_group_messages)

    def _note_contact(self) -> None:
        self.health = Health(
            state="connected",
            detail=_PRIVACY_MODE if self._misses_mentions() else "",
            last_contact=self._clock.now(),
            bot_name=self._me.name if self._me else "",
        )

    def _note_trouble(self, error: TelegramError | NotStored) -> float:
        """Show it in the health, and return the least time to wait."""
        status = error.status if isinstance(error, Rejected) else None
        failed = status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.NOT_FOUND)
        detail = str(error)
        if isinstance(error, NotStored):
            detail = f"messages cannot be stored, and wait at Telegram: {error}"
        elif status == HTTPStatus.CONFLICT:
            failed = "webhook" in detail.lower()
            detail = _WEBHOOK if failed else _SECOND_POLLER
        state = "failed" if failed else "stalled"
        self.health = self.health.model_copy(update={"state": state, "detail": detail})
        self._log(detail)
        return RETRY_WHEN_FAILED if failed else _imposed_wait(error)

    def _log(self, trouble: str) -> None:
        """Log changes only, so that a long outage takes two lines."""
        if trouble and trouble != self._logged:
            log.warning("Telegram: %s", trouble)
        elif self._logged and not trouble:
            log.info("Telegram: receiving normally again")
        self._logged = trouble


def _imposed_wait(error: Exception) -> float:
    return (error.retry_after or 0) if isinstance(error, Rejected) else 0
