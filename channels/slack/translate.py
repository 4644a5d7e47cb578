"""Slack's events as arrivals, with people and channels by name."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from channels.base import SendError
from channels.files import labelled
from channels.messages import Address, Attachment, Chat, Inbound, Press, Quote, Said, Sender
from channels.slack.api import Api, Json
from channels.slack.markup import unescape
from config.clock import HOUR, Clock

CHANNEL = "slack"
_SPOKEN = (None, "file_share", "thread_broadcast", "me_message", "bot_message")
_CLIPS = ("slack_audio", "slack_video")
_REFERENCE = re.compile(r"<([^<>|]+)(?:\|([^<>]*))?>")
_LOOKUP_TIME = 1.5  # an event has to be acknowledged within three seconds
_MAX_KNOWN, _MAX_LOOKUPS = 2_000, 20


@dataclass
class Translator:
    api: Api
    clock: Clock
    me: Json  # as auth.test gives it
    _known: dict[str, tuple[float, Json]] = field(default_factory=dict)

    def is_ours(self, message: Json) -> bool:
        by_our_app = "bot_id" in message and message["bot_id"] == self.me.get("bot_id")
        return bool(by_our_app or message.get("user") == self.me["user_id"])

    async def message(self, channel: str, event: Json) -> Inbound | None:
        edit = event.get("subtype") == "message_changed"
        message = event["message"] if edit else event
        if edit and message.get("text") == event.get("previous_message", {}).get("text"):
            return None  # a link's preview, or a count of replies
        if message.get("subtype") not in _SPOKEN or self.is_ours(message):
            return None
        if not (sender := await self._author(message)):
            return None
        raw, ts = message.get("text", ""), message["ts"]
        without_call, calls = re.subn(rf"<@{self.me['user_id']}(\|[^>]*)?>[,:]? ?", "", raw)
        text = "\n".join([await self._words(without_call.strip()), *_tables(message)])
        files = [await self._file(each) for each in message.get("files", ()) if not edit]
        chat = await self._chat(channel, thread_of(message))
        return Inbound(
            id=ts,
            chat=chat,
            sender=sender,
            text=text.strip(),
            sent_at=float(event["ts"]),
            event="edit" if edit else "message",
            revision=event["ts"] if edit else "",
            answer_in=None if chat.kind == "dm" or chat.address.thread else ts,
            mentioned=bool(calls),
            for_others=raw.startswith("<@") and not calls,
            quote=await self._shared(message),
            attachments=tuple(files),
        )

    async def reaction(self, event: Json) -> Inbound | None:
        """Only those that concern us: in a private chat, or to a message of ours."""
        channel, ts = event["item"].get("channel"), event["item"].get("ts")
        concerns_us = event.get("item_user") == self.me["user_id"] or str(channel).startswith("D")
        may_be_a_persona = not event.get("item_user")  # under another name, it has no user
        if not (channel and ts and (concerns_us or may_be_a_persona)) or self.is_ours(event):
            return None
        found: list[Json] = []
        with suppress(SendError):
            around = {"channel": channel, "ts": ts, "limit": 1, "within": _LOOKUP_TIME}
            found = (await self.api.call("conversations.replies", **around))["messages"]
        target = next((each for each in found if each["ts"] == ts), {"ts": ts})
        if not (concerns_us or self.is_ours(target)):
            return None
        said = await self.said(target)
        return Inbound(
            id=ts,
            chat=await self._chat(channel, thread_of(target)),
            sender=await self._sender(event["user"]),
            text=f":{event['reaction']}:",
            sent_at=float(event["event_ts"]),
            event="reaction",
            revision=event["event_ts"],
            quote=Quote(author=said.author, text=said.text) if said.text else None,
        )

    async def press(self, body: Json) -> Press | None:
        action, message = body["actions"][0], body.get("message")
        if not message or "value" not in action:
            return None
        return Press(
            id=f"{message['ts']}-{action['action_ts']}",
            chat=await self._chat(body["channel"]["id"], thread_of(message)),
            sender=await self._sender(body["user"]["id"]),
            message_id=message["ts"],
            data=action["value"],
        )

    async def command(self, body: Json, commands: set[str]) -> Inbound:
        """`/roost NAME …` is a command, and any other text is for the agent."""
        text = await self._words(body.get("text", "").strip()) or "help"
        channel = body["channel_id"]
        if channel.startswith("D"):  # perhaps one with a colleague, where we cannot write
            channel = await self.api.direct_chat(body["user_id"])
        return Inbound(
            id=f"command-{body['trigger_id']}",
            chat=await self._chat(channel, None),
            sender=await self._sender(body["user_id"]),
            text=f"/{text}" if text.split()[0].lower() in commands else text,
            sent_at=self.clock.now(),
            mentioned=True,
        )

    async def said(self, message: Json) -> Said:
        author = message.get("username") or (await self._sender(message.get("user", ""))).name
        files = (f"[{file.get('name', 'a file')}]" for file in message.get("files", ()))
        raw = "\n".join([message.get("text", ""), *map(_card, message.get("attachments", ()))])
        words = "\n".join([await self._words(raw), *_tables(message)])
        text = " ".join([words, *files]).strip()
        return Said(id=message["ts"], author=author, text=text)

    async def _author(self, message: Json) -> Sender | None:
        if user := message.get("user"):
            return await self._sender(user, is_bot="bot_id" in message)
        bot = message.get("bot_id")
        return Sender(id=bot, name=message.get("username") or bot, is_bot=True) if bot else None

    async def _file(self, file: Json) -> Attachment:
        if file.get("file_access") == "check_file_info":  # where another organisation is present
            file = await self._about("files.info", "file", file["id"])
        return Attachment(
            id=file.get("url_private_download") or file.get("url_private", ""),
            name=file.get("name") or "file",
            size=file.get("size") or 0,
            seconds=(file.get("duration_ms") or 0) / 1000,
            **labelled(file.get("mimetype"), is_voice=file.get("subtype") in _CLIPS),
        )

    async def _shared(self, message: Json) -> Quote | None:
        """Slack has one way to forward and to quote: a message shared within another."""
        for attached in message.get("attachments", ()):
            if attached.get("is_share") or attached.get("is_msg_unfurl"):
                text = await self._words(attached.get("text", ""))
                return Quote(author=attached.get("author_name", "someone"), text=text)
        return None

    async def _words(self, raw: str) -> str:
        people = list(dict.fromkeys(re.findall(r"<@(\w+)", raw)))[:_MAX_LOOKUPS]
        names = {f"@{person}": (await self._sender(person)).name for person in people}
        for channel in list(dict.fromkeys(re.findall(r"<#(\w+)\|?>", raw)))[:_MAX_LOOKUPS]:
            about = await self._about("conversations.info", "channel", channel)
            if not about.get("is_private"):  # anyone can type its id
                names[f"#{channel}"] = about.get("name", "")

        def plain(match: re.Match[str]) -> str:
            target, label = match[1], match[2]
            if target[0] in "@!":
                return f"@{(names.get(target) or label or target[1:]).lstrip('@')}"
            if target[0] == "#":
                return f"#{label or names.get(target) or target[1:]}"
            is_hidden = label and not target.endswith(label)
            return f"{label} ({target})" if is_hidden else label or target

        return unescape(_REFERENCE.sub(plain, raw))

    async def _chat(self, channel: str, thread: str | None) -> Chat:
        address = Address(channel=CHANNEL, chat=channel, thread=thread)
        team = self.me.get("team_id")
        if channel.startswith("D"):
            return Chat(address=address, kind="dm", team=team)
        about = await self._about("conversations.info", "channel", channel)
        return Chat(address=address, kind="channel", title=about.get("name", ""), team=team)

    async def _sender(self, user: str, *, is_bot: bool = False) -> Sender:
        about = await self._about("users.info", "user", user) if user else {}
        profile = about.get("profile", {})
        name = profile.get("display_name") or profile.get("real_name") or about.get("name")
        return Sender(id=user, name=name or user or "someone", is_bot=is_bot or user == "USLACKBOT")

    async def _about(self, method: str, kind: str, key: str) -> Json:
        """A name is a nicety, so a message never waits long for one."""
        until, about = self._known.get(key, (-1.0, {}))
        if until < self.clock.monotonic():
            lasts = 30
            with suppress(SendError, KeyError):
                answer = await self.api.call(method, within=_LOOKUP_TIME, **{kind: key})
                about, lasts = answer[kind], HOUR
            self._known[key] = self.clock.monotonic() + lasts, about
            if len(self._known) > _MAX_KNOWN:
                del self._known[next(iter(self._known))]
        return about


def thread_of(message: Json) -> str | None:
    thread: str | None = message.get("thread_ts")
    return None if thread == message["ts"] else thread


def _card(card: Json) -> str:
    """An app's alert often has all of its words in one."""
    parts = [card.get(key) for key in ("pretext", "title", "text")]
    parts += (
        f"{each.get('title', '')}: {each.get('value', '')}" for each in card.get("fields", ())
    )
    return "\n".join(filter(None, parts)) or str(card.get("fallback", ""))


def _tables(message: Json) -> Iterator[str]:
    """Cells that are pasted from a spreadsheet become a block, and are not in the text."""
    own = (each for each in message.get("attachments", ()) if "from_url" not in each)
    for block in (block for each in (message, *own) for block in each.get("blocks") or ()):
        if block.get("type") == "table":
            yield "\n".join(" | ".join(map(_cell, row)) for row in block.get("rows", ()))


def _cell(cell: Json | None) -> str:
    cell = cell or {}
    words = (str(cell[key]) for key in ("text", "value", "url", "user_id", "name") if key in cell)
    return next(words, None) or "".join(map(_cell, cell.get("elements", ())))
