"""The Telegram channel: what it can do, and each way of writing to a chat."""

import logging
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from telegram import (
    InlineKeyboardButton,
    InlineKeyboardMarkup,
    LinkPreviewOptions,
    Message,
    MessageEntity,
    ReactionTypeEmoji,
    ReplyParameters,
)
from telegram.constants import ChatAction, ReactionEmoji

from channels.base import Accept, Capabilities, Health, MenuEntry, Rate
from channels.messages import Address, Attachment, Button, Outbound, Piece, Style
from channels.telegram import TelegramSettings
from channels.telegram.polling import Poller
from channels.telegram.transport import Api, Rejected, Transport, send_errors, understood
from config.clock import Clock

log = logging.getLogger(__name__)

_VARIATION_SELECTOR = "\ufe0f"
_NO_LINK_PREVIEW = LinkPreviewOptions(is_disabled=True)
_ENTITY_TYPES: dict[Style, str] = {
    "bold": MessageEntity.BOLD,
    "italic": MessageEntity.ITALIC,
    "strike": MessageEntity.STRIKETHROUGH,
    "code": MessageEntity.CODE,
    "pre": MessageEntity.PRE,
    "link": MessageEntity.TEXT_LINK,
    "quote": MessageEntity.BLOCKQUOTE,
}
_ROW_BUTTONS, _ROW_CHARACTERS = 8, 32  # what fits side by side on a phone
_MAX_REDIRECTED = 256


class TelegramChannel:
    can = Capabilities(
        max_text=4096,
        buttons=True,
        thread_word="topic",
        overall_rate=Rate(30, 1),
        chat_rate=Rate(3, 3),
        group_rate=Rate(20, 60),
        reactions=frozenset(emoji.replace(_VARIATION_SELECTOR, "") for emoji in ReactionEmoji),
    )

    def __init__(self, settings: TelegramSettings, clock: Clock) -> None:
        self._transport = Transport(settings, clock)
        self._api = Api(self._transport)
        self._poller = Poller(self._api, clock, serves_groups=bool(settings.chats))
        # Where messages went that were sent to a group's old id. Other edits must not follow a
        # move: the new chat numbers its messages afresh, so they would hit the wrong one.
        self._redirected: dict[tuple[str, str], str] = {}

    async def receive(self, accept: Accept, menu: Sequence[MenuEntry]) -> None:
        await self._poller.run(accept, menu)

    def health(self) -> Health:
        return self._poller.health

    async def close(self) -> None:
        await self._transport.shutdown()

    async def send(self, to: Address, message: Outbound) -> str:
        with send_errors():
            try:
                return await self._send(to.chat, _topic(to), message, _quoting(to, message))
            except Rejected as error:
                if not error.moved_to:
                    raise
                new_chat = str(error.moved_to)
            message_id = await self._send(new_chat, None, message, None)
        self._redirected[to.chat, message_id] = new_chat
        if len(self._redirected) > _MAX_REDIRECTED:
            del self._redirected[next(iter(self._redirected))]
        return message_id

    async def edit(self, at: Address, message_id: str, message: Outbound) -> None:
        call = partial(
            self._api.edit_message_text,
            message.piece.text,
            self._home(at, message_id),
            int(message_id),
            reply_markup=_keyboard(message.buttons),
            link_preview_options=_NO_LINK_PREVIEW,
        )
        with send_errors():
            await _ignoring("not modified", _formatted(call, message.piece))

    async def delete(self, at: Address, message_id: str) -> None:
        with send_errors():
            call = self._api.delete_message(self._home(at, message_id), int(message_id))
            await _ignoring("message to delete not found", call)

    async def typing(self, at: Address) -> None:
        with send_errors():
            await self._api.send_chat_action(at.chat, ChatAction.TYPING, _topic(at))

    async def react(self, at: Address, message_id: str, emoji: str) -> None:
        reaction = ReactionTypeEmoji(emoji.replace(_VARIATION_SELECTOR, ""))
        with send_errors():
            await self._api.set_message_reaction(at.chat, int(message_id), [reaction])

    async def fetch(self, attachment: Attachment, limit: int) -> bytes:
        with send_errors():
            return await self._transport.download(await self._api.file_path(attachment.id), limit)

    async def _send(
        self, chat: str, topic: int | None, message: Outbound, quoting: ReplyParameters | None
    ) -> str:
        # A preview is never sent silently: the edits that complete it notify nobody.
        call = partial(
            self._api.send_message,
            chat,
            message.piece.text,
            message_thread_id=topic,
            reply_parameters=quoting,
            reply_markup=_keyboard(message.buttons),
            link_preview_options=_NO_LINK_PREVIEW,
        )
        return str((await _formatted(call, message.piece)).message_id)

    def _home(self, at: Address, message_id: str) -> str:
        return self._redirected.get((at.chat, message_id), at.chat)


async def _formatted(call: Callable[..., Awaitable[object]], piece: Piece) -> Message:
    """Make the call with the piece's formatting, and again without if Telegram objects to it."""
    if piece.spans:
        try:
            return await understood(call(entities=_entities(piece)), Message)
        except Rejected as error:
            if not error.says("entit", "url"):
                raise
            log.warning("Sending a message as plain text. %s", error)
    return await understood(call(), Message)


async def _ignoring(harmless: str, call: Awaitable[object]) -> None:
    try:
        await call
    except Rejected as error:
        if not error.says(harmless):
            raise


def _entities(piece: Piece) -> Sequence[MessageEntity]:
    entities = [
        MessageEntity(
            _ENTITY_TYPES[span.style],
            span.start,
            span.end - span.start,
            url=span.detail if span.style == "link" else None,
            language=span.detail if span.style == "pre" and span.detail else None,
        )
        for span in piece.spans
    ]
    if piece.text.isascii():
        return entities
    return MessageEntity.adjust_message_entities_to_utf_16(piece.text, entities)


def _keyboard(buttons: Sequence[Button]) -> InlineKeyboardMarkup | None:
    if not buttons:
        return None
    keys = [InlineKeyboardButton(button.label, callback_data=button.data) for button in buttons]
    if len(keys) <= _ROW_BUTTONS and len(keys) * max(len(k.text) for k in keys) <= _ROW_CHARACTERS:
        return InlineKeyboardMarkup.from_row(keys)
    return InlineKeyboardMarkup.from_column(keys)


def _topic(at: Address) -> int | None:
    return int(at.thread) if at.thread else None


def _quoting(to: Address, message: Outbound) -> ReplyParameters | None:
    """In a private chat it is plain what a reply answers. Groups have negative ids."""
    if message.reply_to and message.reply_to.isdecimal() and to.chat.startswith("-"):
        return ReplyParameters(int(message.reply_to), allow_sending_without_reply=True)
    return None
