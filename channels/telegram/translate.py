"""Telegram's updates as arrivals.

They are read from JSON rather than through the SDK's classes, so that a change to a field we do
not use can never cost a message.
"""

import re
from collections.abc import Iterator

from telegram import User

from channels.files import labelled
from channels.messages import (
    Address,
    Arrival,
    Attachment,
    Chat,
    ChatMoved,
    Inbound,
    Press,
    Quote,
    Sender,
)
from channels.telegram.transport import Json
from config.clock import DAY

CHANNEL = "telegram"
# Apps cut a long paste at a line or word shortly before 4,096 characters.
_SURELY_CUT = 4000
_PERHAPS_CUT = 3500
_EDITABLE_FOR = 2 * DAY
_SENTENCE_ENDS = tuple(".!?…。！？")
# An animation also carries a document, and a venue a location, so the order matters.
_UNREADABLE = {
    "animation": "an animation",
    "live_photo": "a photo",
    "photo": "a photo",
    "voice": "a voice message",
    "audio": "an audio file",
    "video": "a video",
    "video_note": "a video message",
    "document": "a file",
    "sticker": "a sticker",
    "venue": "a place",
    "location": "a location",
    "contact": "a contact",
    "poll": "a poll",
    "checklist": "a checklist",
    "dice": "a dice roll",
    "game": "a game",
    "story": "a story",
    "invoice": "an invoice",
    "paid_media": "paid media",
    "giveaway": "a giveaway",
    "rich_message": "a formatted message",
}
_FILES = {
    "animation": "mp4",
    "photo": "jpg",
    "voice": "ogg",
    "audio": "mp3",
    "video": "mp4",
    "video_note": "mp4",
    "document": "bin",
}
_RICH_WORDS = ("summary", "text", "expression", "alternative_text")
_TYPES = {"photo": "image/jpeg", "audio": "audio/mpeg"}


def translate(update: Json, me: User) -> Arrival | None:
    """None for what is not meant for an agent, like a service message or another bot's command."""
    if query := update.get("callback_query"):
        return _press(query)
    if reaction := update.get("message_reaction"):
        return _reaction(reaction, me)
    if edited := update.get("edited_message"):
        return _edit(edited, str(update["update_id"]), me)
    message = update.get("message")
    if not message:
        return None
    here = str(message["chat"]["id"])
    if new := message.get("migrate_to_chat_id"):
        return ChatMoved(channel=CHANNEL, old=here, new=str(new))
    if old := message.get("migrate_from_chat_id"):
        return ChatMoved(channel=CHANNEL, old=str(old), new=here)
    return _inbound(message, me)


def _edit(message: Json, revision: str, me: User) -> Inbound | None:
    """A live location that moves comes as an edit too, and so can a reaction to an old message."""
    at = message.get("edit_date", message["date"])
    if "location" in message or at - message["date"] > _EDITABLE_FOR:
        return None
    changed = _inbound(message, me)
    marks = {"event": "edit", "revision": revision, "sent_at": at}
    return changed and changed.model_copy(update=marks | {"attachments": (), "partial": False})


def _press(query: Json) -> Press | None:
    if "message" not in query or "data" not in query:
        return None
    return Press(
        id=str(query["id"]),
        chat=_chat(query["message"]),
        sender=_person(query["from"]),
        message_id=str(query["message"]["message_id"]),
        data=query["data"],
    )


def _reaction(change: Json, me: User) -> Inbound | None:
    added = [each for each in change["new_reaction"] if each not in change["old_reaction"]]
    if not added or "user" not in change:
        return None
    return Inbound(
        id=str(change["message_id"]),
        bot=str(me.id),
        chat=_chat(change),
        sender=_person(change["user"]),
        text=(emoji := " ".join(each.get("emoji", "a custom emoji") for each in added)),
        sent_at=change["date"],
        event="reaction",
        revision=f"{change['user']['id']} {change['date']} {emoji}",
    )


def _inbound(message: Json, me: User) -> Inbound | None:
    body, unreadable = _Body(message), _unreadable(message)
    if not (body.text or unreadable):
        return None
    is_rich = "rich_message" in message
    if origin := message.get("forward_origin"):
        # Somebody else's words: they neither address the bot nor give it a command.
        text = f"[Forwarded from {_origin_name(origin)}]\n{body.read()}".rstrip()
        mentioned = False
    else:
        command = body.command()
        if command and command.partition("@")[2].lower() not in ("", (me.username or "").lower()):
            return None
        calls = [entity for entity in body.entities if body.calls(entity, me)]
        text, mentioned = body.read(without=calls), bool(command or calls)
        if is_rich:  # which has no entities
            mentioned = bool(re.search(rf"(?<!\w){me.name}\b", text, re.IGNORECASE))
    replied, own = _replied_to(message), _attachments(message)
    is_ours = replied.get("from", {}).get("id") == me.id
    files = own if is_ours and "voice" in replied else (*own, *_attachments(replied))
    return Inbound(
        id=str(message["message_id"]),
        bot=str(me.id),
        chat=_chat(message),
        sender=_sender(message),
        text=text,
        sent_at=message["date"],
        mentioned=mentioned or is_ours,
        forwarded=bool(origin),
        quote=_quote(message, replied),
        partial="media_group_id" in message or (not is_rich and _looks_cut(body.text)),
        attachments=tuple(a.on_loan() if origin or a not in own else a for a in files),
        shared=(shared := _shared(message)),
        unreadable=None if own or shared or (is_rich and body.text) else unreadable,
    )


class _Body:
    """A message's text or caption. Its entities count in UTF-16 units."""

    def __init__(self, message: Json) -> None:
        self.text: str = message.get("text") or message.get("caption") or ""
        if "rich_message" in message:
            self.text = _rich_text(message["rich_message"]) or self.text
        self.entities: list[Json] = message.get("entities") or message.get("caption_entities") or []
        self._units = self.text.encode("utf-16-le", "replace")

    def command(self) -> str | None:
        leading = (e for e in self.entities if e["type"] == "bot_command" and e["offset"] == 0)
        return next(map(self._covered, leading), None)

    def calls(self, entity: Json, me: User) -> bool:
        if entity["type"] == "text_mention":
            return bool(entity["user"]["id"] == me.id)
        is_address = entity["type"] in ("mention", "bot_command")
        return is_address and self._covered(entity).lower().endswith(me.name.lower())

    def read(self, without: list[Json] | None = None) -> str:
        """The words, less the bot's name in `without`, and with hidden links spelt out."""
        text, at = "", 0
        for entity in sorted(self.entities, key=_end):
            if entity["type"] == "text_link" and entity["url"] != self._covered(entity):
                text += f"{self._slice(at, _end(entity))} ({entity['url']})"
                at = max(at, _end(entity))
            elif without and entity in without:
                text += self._slice(at, entity["offset"])
                at = _end(entity)
                if entity["type"] == "bot_command":
                    text += self._covered(entity).partition("@")[0]
                elif text.strip():
                    text = text.removesuffix(" ")
                elif self._slice(at, at + 1) in (",", ":"):
                    at += 1
        return (text + self._slice(at, len(self._units))).strip()

    def _covered(self, entity: Json) -> str:
        return self._slice(entity["offset"], _end(entity))

    def _slice(self, start: int, end: int) -> str:
        return self._units[2 * start : 2 * end].decode("utf-16-le", "replace")


def _end(entity: Json) -> int:
    return int(entity["offset"] + entity["length"])


def _rich_text(node: Json | list[Json | str] | str) -> str:
    """A message with a list, a table or a heading comes as a tree of blocks, and has no text."""
    if isinstance(node, str | list):
        return node if isinstance(node, str) else "".join(map(_rich_text, node))
    lines = [_rich_text(node[key]) for key in _RICH_WORDS if key in node]
    lines += map(_rich_text, _children(node))
    lines += (" | ".join(map(_rich_text, row)) for row in node.get("cells", ()))
    lines += (_rich_text(node[key]) for key in ("caption", "credit") if key in node)
    text = "\n".join(filter(None, lines))
    if "label" in node:  # an item in a list
        box = f" [{'x' if node.get('is_checked') else ' '}]" if node.get("has_checkbox") else ""
        return f"{node['label']}{box} " + text.replace("\n", "\n  ")
    return f"{text} ({node['url']})" if node.get("url", text) != text else text


def _children(block: Json) -> list[Json]:
    return block.get("blocks") or block.get("items") or []


def _rich_files(block: Json) -> Iterator[Attachment]:
    yield from _attachments(block)
    for child in _children(block):
        yield from _rich_files(child)


def _unreadable(message: Json) -> str | None:
    return next((words for field, words in _UNREADABLE.items() if field in message), None)


def _shared(message: Json) -> str | None:
    match message:
        case {"venue": {"title": title, "address": address, "location": at}}:
            return f"a place: {title}, {address} ({at['latitude']}, {at['longitude']})"
        case {"location": {"latitude": latitude, "longitude": longitude}}:
            return f"a location: {latitude}, {longitude}"
        case {"contact": {"phone_number": number} as contact}:
            return f"a contact: {_name(contact)}, {number}"
        case {"sticker": {"emoji": emoji}}:
            return f"a sticker: {emoji}"
        case {"poll": {"question": question, "options": options}}:
            return f"a poll: {question} ({'; '.join(option['text'] for option in options)})"
        case {"dice": {"emoji": emoji, "value": value}}:
            return f"a throw: {emoji} {value}"
    return None


def _attachments(message: Json) -> tuple[Attachment, ...]:
    if "rich_message" in message:
        return tuple(_rich_files(message["rich_message"]))
    if not (field := next((field for field in _FILES if field in message), None)):
        return ()
    file = message[field][-1] if field == "photo" else message[field]  # its largest size
    if "file_id" not in file:
        return ()
    name = file.get("file_name") or f"{field}.{_FILES[field]}"
    is_voice = field in ("voice", "video_note")
    label = labelled(_TYPES.get(field) or file.get("mime_type"), is_voice=is_voice)
    measures = {"size": file.get("file_size", 0), "seconds": file.get("duration", 0)}
    label |= {"what": _UNREADABLE[field]}
    return (Attachment(id=file["file_id"], name=name, **measures, **label),)


def _looks_cut(text: str) -> bool:
    length = len(text.encode("utf-16-le", "replace")) // 2
    return length >= (_SURELY_CUT if text.endswith(_SENTENCE_ENDS) else _PERHAPS_CUT)


def _chat(message: Json) -> Chat:
    chat = message["chat"]
    # Chains of replies have a thread id too, but only a topic is a place of its own.
    topic = message.get("message_thread_id") if message.get("is_topic_message") else None
    thread = None if topic in (None, 1) else str(topic)  # 1 is General, which takes no id
    return Chat(
        address=Address(channel=CHANNEL, chat=str(chat["id"]), thread=thread),
        kind="dm" if chat["type"] == "private" else "group",
        title=chat.get("title", ""),
    )


def _sender(message: Json) -> Sender:
    # Anonymous admins and channels all share a stand-in `from`, which is marked as a bot.
    if chat := message.get("sender_chat"):
        return Sender(id=f"chat:{chat['id']}", name=message.get("author_signature") or _name(chat))
    return _person(message["from"])


def _person(user: Json) -> Sender:
    return Sender(id=str(user["id"]), name=_name(user), is_bot=user.get("is_bot", False))


def _name(who: Json) -> str:
    full_name = " ".join(filter(None, (who.get("first_name"), who.get("last_name"))))
    return who.get("title") or full_name or "someone"


def _origin_name(origin: Json) -> str:
    who = origin.get("sender_user") or origin.get("sender_chat") or origin.get("chat") or {}
    return origin.get("sender_user_name") or _name(who)


def _replied_to(message: Json) -> Json:
    """In a topic, a message that answers nothing points at the notice that opened the topic."""
    replied: Json = message.get("reply_to_message", {})
    return {} if "forum_topic_created" in replied else replied


def _quote(message: Json, replied: Json) -> Quote | None:
    text = _Body(message.get("quote") or replied).read()
    if not text and (content := _unreadable(replied)):
        text = f"[{content}]"
    if not text:
        return None
    if "from" in replied or "sender_chat" in replied:
        return Quote(author=_sender(replied).name, text=text, id=str(replied["message_id"]))
    return Quote(
        author=_origin_name(message.get("external_reply", {}).get("origin", {})), text=text
    )
