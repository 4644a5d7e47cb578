"""What a chat in the web app shows: a log, in which a row replaces an earlier one of its id."""

import asyncio
from pathlib import Path
from typing import Literal

from channels.messages import Button, Persona, Step, Tone
from config.frozen import Frozen
from config.paths import Home
from config.settings import WEB
from gateway.store import Append, Change, Erase, Store

AGENT, GROUP = "agent.", "group."  # what the id of a chat begins with
_KEPT = 20_000


class Shared(Frozen):
    file: str  # in `folder_of`
    name: str
    kind: Literal["file", "image", "audio", "page"]
    height: int | None = None  # of a page


class Row(Frozen):
    id: str
    kind: Literal["said", "post", "step", "rewind", "gone"]
    at: float
    text: str = ""  # in a post, Markdown
    tone: Tone = "answer"
    by: Persona | None = None
    files: tuple[Shared, ...] = ()
    buttons: tuple[Button, ...] = ()
    ask: str | None = None
    step: Step | None = None
    target: str | None = None  # the message from which a rewind takes back
    keeps_target: bool = False


def log_of(chat: str) -> str:
    """Also names the signal for any change in that chat."""
    return f"web:{chat}"


def folder_of(home: Home) -> Path:
    return home.media(WEB)


def adding(chat: str, row: Row) -> Append:
    return Append(log_of(chat), row.model_dump_json(exclude_defaults=True), _KEPT)


def chat_of(session_key: str) -> str | None:
    """The one that shows some of that session, if any does."""
    match session_key.split(":")[1:]:
        case [agent, "main"] | [agent, "dm", "local"] | [agent, "web", *_, "dm", _]:
            return AGENT + agent
        case [_, "web", "group", chat]:
            return chat
    return None


async def erasing(
    store: Store, chat: str, since: float, until: float
) -> tuple[list[Change], set[str]]:
    """With the files that no other row of the chat has."""
    entries = await store.read_log(log_of(chat))
    rows = await asyncio.to_thread(
        lambda: {e.position: Row.model_validate_json(e.body) for e in entries}
    )
    ids = {row.id for row in rows.values() if since <= row.at < until}
    doomed = tuple(position for position, row in rows.items() if row.id in ids)
    files = {True: set[str](), False: set[str]()}
    for row in rows.values():
        files[row.id in ids].update(each.file for each in row.files)
    return [Erase(log_of(chat), doomed)], files[True] - files[False]
