"""One log for each group chat or thread. A session's cursor marks how far it has seen."""

from collections.abc import Sequence
from dataclasses import dataclass

from config.frozen import Frozen
from gateway.store import Append, Store

_KEEP = 500
_MAX_LINE = 2_000
_MAX_OVERHEARD = 50
_MAX_OVERHEARD_TEXT = 20_000


class Line(Frozen):
    speaker: str
    text: str
    item: str = ""  # the inbox item that it became
    seen_by: str | None = None  # the agent that it was for or from, and which has it already


@dataclass(frozen=True)
class Overheard:
    before: dict[str, list[Line]]  # by item: what others said since the item before it
    cursor: int


def log_of(session_key: str) -> str:
    """All agents in a chat share its log, so this is the key without its agent."""
    return f"chat:{session_key.split(':', 2)[2]}"


def record(session_key: str, line: Line) -> Append:
    kept = line.model_copy(update={"text": line.text[:_MAX_LINE]})
    return Append(log_of(session_key), kept.model_dump_json(exclude_none=True), _KEEP)


async def overhear(
    store: Store, session_key: str, agent: str, cursor: int, items: Sequence[str]
) -> Overheard:
    before: dict[str, list[Line]] = {}
    unseen: list[Line] = []
    for entry in await store.read_log(log_of(session_key), cursor):
        line = Line.model_validate_json(entry.body)
        if line.item in items:
            before[line.item], unseen, cursor = _newest(unseen), [], entry.position
        elif line.seen_by != agent:
            unseen.append(line)
    return Overheard(before, cursor)


def _newest(lines: list[Line]) -> list[Line]:
    lines = lines[-_MAX_OVERHEARD:]
    while sum(len(line.text) for line in lines) > _MAX_OVERHEARD_TEXT:
        del lines[0]
    return lines
