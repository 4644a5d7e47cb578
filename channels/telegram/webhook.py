"""Webhook mode. Telegram gets its 200 only once an update is stored, and until then retries."""

import asyncio
import hashlib
import hmac

from aiohttp import web
from telegram.error import TelegramError

from channels.base import Accept, Notes, NotStored
from channels.telegram.intake import FIRST_RETRY, LONGEST_RETRY, Intake
from channels.telegram.transport import UPDATE_KINDS, Api
from config.clock import MINUTE, Clock, backoff

OURS = "webhook"  # the note that we have set one, so that polling may remove it again


class Webhook:
    def __init__(self, api: Api, intake: Intake, url: str, token: str, clock: Clock) -> None:
        self._api, self._intake, self._url, self._clock = api, intake, url, clock
        self._secret = hashlib.sha256(f"webhook {token}".encode()).hexdigest()
        self._serving: tuple[Accept, asyncio.TaskGroup] | None = None

    async def run(self, accept: Accept, notes: Notes | None, background: asyncio.TaskGroup) -> None:
        waits, is_set = backoff(FIRST_RETRY, LONGEST_RETRY), False
        try:
            while True:
                try:
                    await self._intake.identify()
                    self._serving = accept, background
                    is_set = await self._check() if is_set else await self._set(notes)
                    wait, waits = float(MINUTE * is_set), backoff(FIRST_RETRY, LONGEST_RETRY)
                except (TelegramError, NotStored) as error:
                    wait = max(self._intake.note_trouble(error), next(waits))
                await self._clock.sleep(wait)
        finally:
            self._serving = None

    async def handle(self, request: web.Request) -> web.StreamResponse:
        given = request.headers.get("X-Telegram-Bot-Api-Secret-Token", "").encode(errors="replace")
        if not hmac.compare_digest(given, self._secret.encode()):
            raise web.HTTPUnauthorized
        try:
            update = await request.json()
            int(update["update_id"])
        except (ValueError, LookupError, TypeError):
            raise web.HTTPBadRequest from None
        try:
            if not self._serving:
                raise NotStored
            await self._intake.hand_over(update, await self._intake.identify(), self._serving[0])
        except NotStored:
            raise web.HTTPServiceUnavailable from None
        self._intake.note_contact()
        if self._serving and (query := update.get("callback_query")):
            self._serving[1].create_task(self._intake.stop_spinner(query))
        return web.Response()

    async def _set(self, notes: Notes | None) -> bool:
        if notes:
            await notes.write(OURS, self._url)
        await self._api.set_webhook(  # one connection, which keeps updates in order
            self._url, max_connections=1, allowed_updates=UPDATE_KINDS, secret_token=self._secret
        )
        self._intake.note_contact()
        return True

    async def _check(self) -> bool:
        """Whether it is still set. Only Telegram knows if its calls get through."""
        info = await self._api.get_webhook_info()
        if info.pending_update_count and info.last_error_message:
            cause = f"Telegram cannot deliver to {self._url}: {info.last_error_message}"
            self._intake.vitals.trouble(cause)
        else:
            self._intake.note_contact()
        return info.url == self._url
