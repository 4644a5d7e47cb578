"""Works through a channel's outbox until the platform has accepted, or refused for good."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TypeVar

from channels.base import Channel, Editable, OutcomeUnknown, Refused, SendError, TryLater
from channels.markdown import escape, render
from channels.messages import Outbound, Piece
from config.clock import DAY, MINUTE, Clock, backoff
from config.frozen import Frozen
from gateway.outbox import Post, newest_preview_key, preview_key
from gateway.pacing import Pacer
from gateway.store import Append, Change, Delete, Finish, Lease, Put, Revise, Store

log = logging.getLogger(__name__)
T = TypeVar("T")

FAILURES = "failed-deliveries"
REPEAT_MARK = "\n\n(possible repeat)"
_RENDER_INLINE = 1_000  # characters; anything longer would hold up the event loop


class Failure(Frozen):
    at: float
    to: str
    reason: str
    text: str


class Courier:
    def __init__(self, channel: Channel, store: Store, clock: Clock) -> None:
        self.channel = channel
        self.editor = channel if isinstance(channel, Editable) else None
        self.pacer = Pacer(channel.can, clock)
        self.store = store
        self.clock = clock
        self._room = replace(channel.can, max_text=channel.can.max_text - len(REPEAT_MARK))

    async def work(self, lease: Lease) -> None:
        """Deliver the lane's first post."""
        items = await self.store.items(lease.lane, 5)
        if not items:
            return
        post, *behind = (Post.model_validate_json(item.body) for item in items)
        delivery = _Delivery(self, lease, items[0].id, post)
        if any(post.gives_way_to(later) for later in behind):
            await self.store.commit(Finish(items[0].id), lease=lease)
        elif post.tone == "preview":
            await delivery.start_preview()
        else:
            await delivery.complete()

    async def render(self, markdown: str) -> list[Piece]:
        if len(markdown) <= _RENDER_INLINE:
            return render(markdown, self._room)
        return await asyncio.to_thread(render, markdown, self._room)

    async def render_preview(self, markdown: str) -> Piece | None:
        pieces = await self.render(f"{markdown[: self._room.max_text * 2].rstrip()} …")
        return pieces[0] if pieces else None


class _Delivery:
    """One post on its way. Every step is recorded before the next, so any can be the last."""

    def __init__(self, courier: Courier, lease: Lease, item_id: str, post: Post) -> None:
        self._courier = courier
        self._lease = lease
        self._id = item_id
        self._post = post
        self._to = post.chat.address
        self._preview_key = preview_key(post.turn or item_id)
        self._newest_key = newest_preview_key(self._to)
        self._board_key = f"board:{self._to}:{post.board}"

    async def start_preview(self) -> None:
        """One attempt: a preview is not worth holding up the chat for."""
        piece = await self._courier.render_preview(self._post.text)
        if not piece or await self._courier.store.read(self._preview_key):
            await self._commit(Finish(self._id))
            return
        await self._courier.pacer.wait(self._post.chat)
        await self._commit(
            Finish(self._id),
            Put(self._preview_key, "", ttl=7 * DAY),
            Put(self._newest_key, self._preview_key, ttl=MINUTE),
        )
        message = Outbound(id=self._id, piece=piece, tone="preview", reply_to=self._post.reply_to)
        try:
            message_id = await self._courier.channel.send(self._to, message)
        except OutcomeUnknown as error:
            log.warning("A preview to %s may or may not have arrived: %s", self._to, error)
        except SendError as error:
            log.info("No preview for %s: %s", self._to, error)
            await self._commit(Delete(self._preview_key))
        else:
            await self._commit(Put(self._preview_key, message_id, ttl=7 * DAY))

    async def complete(self) -> None:
        keys = self._preview_key, self._newest_key, self._board_key
        records = await self._courier.store.read(*keys)
        preview, newest = records.get(self._preview_key), records.get(self._newest_key)
        leftover = preview.value if preview else None
        pieces = self._post.pieces
        if pieces is None:
            pieces = tuple(await self._courier.render(self._post.text + self._instead_of_buttons()))
            self._update(pieces=pieces, text="", in_doubt=leftover == "")

        in_place = newest and newest.value == self._preview_key and not self._post.afresh
        board = records[self._board_key].value if self._board_key in records else None
        target = self._post.overwrites or board or (leftover if in_place else None)
        while (index := self._post.sent) < len(pieces):
            message = Outbound(
                id=f"{self._id}-{index}",
                piece=pieces[index],
                tone=self._post.tone,
                reply_to=self._post.reply_to if index == 0 else None,
                buttons=self._post.buttons if index == len(pieces) - 1 else (),
            )
            if index == 0 and target and await self._edit(target, message):
                leftover, outcome = None, list[Change]([Delete(self._preview_key)])
            else:
                outcome = await self._send(message)
            progress = self._update(sent=index + 1, in_doubt=False)
            if self._post.sent == len(pieces) and not leftover:
                await self._commit(*outcome, Finish(self._id), Delete(self._preview_key))
                return
            await self._commit(*outcome, progress)
        if leftover:
            await self._delete(leftover)
        await self._commit(Finish(self._id), Delete(self._preview_key))

    async def _send(self, message: Outbound) -> list[Change]:
        channel = self._courier.channel
        marked = message.piece.model_copy(update={"text": message.piece.text + REPEAT_MARK})

        async def attempt() -> str:
            if channel.can.repeats_are_harmless:
                return await channel.send(self._to, message)
            doubted = self._post.in_doubt
            await self._commit(self._update(in_doubt=True))
            try:
                piece = marked if doubted else message.piece
                return await channel.send(self._to, message.model_copy(update={"piece": piece}))
            except TryLater:
                await self._commit(self._update(in_doubt=doubted))
                raise

        try:
            message_id = await self._persist(attempt)
        except Refused as error:
            log.error("%s refused a message for good: %s", self._to, error)
            now, text = self._courier.clock.now(), message.piece.text
            failure = Failure(at=now, to=str(self._to), reason=str(error), text=text)
            return [Append(FAILURES, failure.model_dump_json(), keep=200)]
        is_board = self._post.board and self._post.sent + 1 == len(self._post.pieces or ())
        kept = [Put(self._board_key, message_id, ttl=2 * DAY)] if is_board else []
        return [Delete(self._newest_key), *kept]

    def _instead_of_buttons(self) -> str:
        """Each button holds a command, so where there are none, it can be typed."""
        if self._courier.channel.can.buttons or not self._post.buttons:
            return ""
        return "\n\n" + "\n".join(f"- {escape(b.label)}: `{b.data}`" for b in self._post.buttons)

    async def _edit(self, message_id: str, message: Outbound) -> bool:
        if not (editor := self._courier.editor):
            return False
        try:
            await self._persist(lambda: editor.edit(self._to, message_id, message))
        except Refused as error:
            log.info("Cannot edit a message in %s, so sending a new one: %s", self._to, error)
            return False
        return True

    async def _delete(self, message_id: str) -> None:
        if editor := self._courier.editor:
            try:
                await self._persist(lambda: editor.delete(self._to, message_id))
            except Refused as error:
                log.warning("Cannot delete a preview in %s: %s", self._to, error)

    async def _persist(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Repeat until the platform accepts, or raises `Refused`."""
        pacer, waits, reported = self._courier.pacer, backoff(0.5, 5), ""
        while True:
            await pacer.wait(self._post.chat)
            try:
                return await attempt()
            except TryLater as error:
                reason, wait = str(error), error.after or next(waits)
                pacer.hold_extras(error.after or 0)
            except OutcomeUnknown as error:
                reason, wait = str(error), next(waits)
            if reason != reported:
                log.warning("Delivery to %s is held up, and will be retried: %s", self._to, reason)
                reported = reason
            await self._courier.clock.sleep(wait)

    def _update(self, **changes: object) -> Revise:
        self._post = self._post.model_copy(update=changes)
        return Revise(self._id, self._post.model_dump_json(exclude_none=True))

    async def _commit(self, *changes: Change) -> None:
        await self._courier.store.commit(*changes, lease=self._lease)
