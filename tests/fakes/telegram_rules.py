"""What the Bot API accepts. Where Telegram would quietly drop formatting, this refuses it."""

import itertools
import re
import unicodedata
from urllib.parse import urlsplit

_REACTIONS = (
    "👍 👎 ❤ 🔥 🥰 👏 😁 🤔 🤯 😱 🤬 😢 🎉 🤩 🤮 💩 🙏 👌 🕊 🤡 🥱 🥴 😍 🐳 ❤\u200d🔥 🌚 🌭 💯 🤣 "
    "⚡ 🍌 🏆 💔 🤨 😐 🍓 🍾 💋 🖕 😈 😴 😭 🤓 👻 👨\u200d💻 👀 🎃 🙈 😇 😨 🤝 ✍ 🤗 🫡 🎅 🎄 ☃ "
    "💅 🤪 🗿 🆒 💘 🙉 🦄 😘 💊 🙊 😎 👾 🤷\u200d♂ 🤷 🤷\u200d♀ 😡"
)
REACTIONS = frozenset(_REACTIONS.split())
_CODE = {"code", "pre"}
_KINDS = {"bold", "italic", "strikethrough", "text_link", "blockquote", *_CODE}


class Rejection(Exception):
    def __init__(self, status, description, **parameters):
        super().__init__(description)
        self.status = status
        self.body = {"ok": False, "error_code": status, "description": description}
        if parameters:
            self.body["parameters"] = parameters


def bad_request(reason):
    return Rejection(400, f"Bad Request: {reason}")


def units(text):
    return len(text.encode("utf-16-le")) // 2


def find_entities(text):
    """The mentions and commands that Telegram marks in what a person types."""
    for match in re.finditer(r"(?<![\w/@])(@\w+|/\w+(@\w+)?(?![\w/]))", text, re.ASCII):
        kind = "mention" if match[0].startswith("@") else "bot_command"
        yield {"type": kind, "offset": units(text[: match.start()]), "length": units(match[0])}


def checked_text(text, entities):
    """The text and entities as they will be shown."""
    if any(unicodedata.category(char) == "Cs" for char in text):
        raise bad_request("text must be encoded in UTF-8")
    if all(char.isspace() or unicodedata.category(char) in ("Cc", "Cf") for char in text):
        raise bad_request("message text is empty")
    if units(text) > 4096:
        raise bad_request("message is too long")
    if len(entities) > 100:
        raise bad_request("ENTITIES_TOO_LONG")
    _check_entities(text, entities)
    # Leading space is trimmed only up to the first entity, so code keeps its indentation.
    cut = min([len(text) - len(text.lstrip(" \n")), *(e["offset"] for e in entities)])
    return text[cut:].rstrip(" \n"), [e | {"offset": e["offset"] - cut} for e in entities]


def _check_entities(text, entities):
    edges = {0, *itertools.accumulate(1 + (ord(char) > 0xFFFF) for char in text)}
    around = []
    for entity in sorted(
        entities, key=lambda e: (e["offset"], -e["length"], e["type"] != "blockquote")
    ):
        kind, start, end = entity["type"], entity["offset"], entity["offset"] + entity["length"]
        if kind not in _KINDS or end <= start or not {start, end} <= edges:
            raise bad_request(f"can't parse entities: bad {kind} entity at offset {start}")
        if kind == "text_link" and not _is_web_address(entity.get("url", "")):
            raise bad_request(f"entity URL '{entity.get('url')}' is invalid: Wrong HTTP URL")
        around = [(outer, until) for outer, until in around if until > start]
        for outer, until in around:
            with_code = outer in _CODE or (kind in _CODE and outer != "blockquote")
            if until < end or outer == kind or with_code:
                raise bad_request(f"can't parse entities: {kind} entity overlaps {outer}")
        around.append((kind, end))


def _is_web_address(url):
    try:
        parts = urlsplit(url)
        well_formed = parts.port != 0 and not re.search(r"\s", url)
    except ValueError:
        return False
    return well_formed and parts.scheme in ("http", "https") and "." in (parts.hostname or "")


def checked_keyboard(markup):
    rows = (markup or {}).get("inline_keyboard", [])
    buttons = [button for row in rows for button in row]
    if len(buttons) > 100 or any(len(row) > 8 for row in rows):
        raise bad_request("reply markup is too long")
    if not all(b["text"] and 1 <= len(b.get("callback_data", "").encode()) <= 64 for b in buttons):
        raise bad_request("BUTTON_DATA_INVALID")
    return {button["text"]: button["callback_data"] for button in buttons}


def checked_reactions(reactions):
    emoji = [reaction.get("emoji") for reaction in reactions]
    if len(emoji) > 1 or not REACTIONS.issuperset(emoji):
        raise bad_request("REACTION_INVALID")
    return emoji


def checked_menu(commands):
    if len(commands) > 100:
        raise bad_request("BOT_COMMANDS_TOO_MUCH")
    for entry in commands:
        if not re.fullmatch(r"[a-z0-9_]{1,32}", entry["command"]):
            raise bad_request("BOT_COMMAND_INVALID")
        if not 1 <= len(entry["description"].strip()) <= 256:
            raise bad_request("BOT_COMMAND_DESCRIPTION_INVALID")
    return commands
