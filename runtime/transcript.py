"""The record of a session. It only ever grows, and an interrupted turn resumes from it."""

import logging
from collections.abc import Awaitable, Callable, Iterable
from functools import cache
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter, ValidationError

from config.frozen import Frozen
from runtime.messages import AssistantMessage, ToolCall, ToolResult, ToolSpec, UserMessage

log = logging.getLogger(__name__)
FORMAT_VERSION = 1

Carried = tuple[UserMessage | AssistantMessage, ...]


class Header(Frozen):
    type: Literal["session"] = "session"
    version: int = FORMAT_VERSION
    key: str
    at: float
    carried: Carried = ()  # from before an automatic reset


class Snapshot(Frozen):
    """The system text and tools for one level of rights, fixed so that providers can cache them."""

    type: Literal["prompt"] = "prompt"
    level: str
    fingerprint: str
    system: str
    tools: tuple[ToolSpec, ...]


class TurnStart(Frozen):
    type: Literal["turn"] = "turn"
    turn: str
    at: float


class Input(Frozen):
    type: Literal["input"] = "input"
    item: str
    heading: str  # when, where and from whom
    text: str


class Withdrawn(Frozen):
    """These inputs leave the open turn, to get turns of their own."""

    type: Literal["withdrawn"] = "withdrawn"
    items: tuple[str, ...]


class CallStarted(Frozen):
    """Written before an unsafe call, so that it is never run twice."""

    type: Literal["started"] = "started"
    call: str


class Trim(Frozen):
    """How everything before this entry is cut down for the model. The transcript keeps it all."""

    type: Literal["trim"] = "trim"
    drop_turns: int = 0  # the oldest ones
    drop_rounds: int = 0  # the open turn's oldest tool exchanges
    result_cap: int | None = None
    text_cap: int | None = None
    drop_reasoning: bool = False
    flatten_tools: bool = False


Reason = Literal[
    "done",
    "stopped",
    "stalled",
    "step_limit",
    "going_in_circles",
    "model_failed",
    "rejected",  # the provider will not take this turn, so later requests leave it out
    "set_aside",
    "not_allowed",
]


class TurnEnd(Frozen):
    type: Literal["end"] = "end"
    reason: Reason
    detail: str = ""


Entry = (
    Header
    | Snapshot
    | TurnStart
    | Input
    | Withdrawn
    | AssistantMessage
    | CallStarted
    | ToolResult
    | Trim
    | TurnEnd
)


class NewerTranscript(Exception):
    pass


@cache
def _reader() -> TypeAdapter[Entry]:
    return TypeAdapter(Annotated[Entry, Field(discriminator="type")])


def parse(lines: Iterable[str]) -> list[Entry]:
    entries: list[Entry] = []
    for number, line in enumerate(lines, 1):
        try:
            entry = _reader().validate_json(line)
        except ValidationError:
            log.warning("Skipping line %d of a transcript, which is damaged", number)
            continue
        if isinstance(entry, Header) and entry.version > FORMAT_VERSION:
            raise NewerTranscript(f"format {entry.version} needs a newer Roost")
        entries.append(entry)
    return entries


class Transcript:
    def __init__(self, entries: list[Entry], write: Callable[..., Awaitable[None]]) -> None:
        self.entries = entries
        self._write = write
        self._unwritten: list[Entry] = []

    def note(self, *entries: Entry) -> None:
        """Add entries that recovery would make again. They share the next append's disk sync."""
        self.entries.extend(entries)
        self._unwritten.extend(entries)

    async def append(self, *entries: Entry) -> None:
        """Returns once these entries, and all before them, are durable."""
        self.note(*entries)
        unwritten, self._unwritten = self._unwritten, []
        await self._write(*(entry.model_dump_json(exclude_none=True) for entry in unwritten))

    @property
    def latest_turn(self) -> list[Entry]:
        """The entries from the last `TurnStart` on."""
        for index in reversed(range(len(self.entries))):
            if isinstance(self.entries[index], TurnStart):
                return self.entries[index:]
        return []

    @property
    def replies(self) -> list[AssistantMessage]:
        return [entry for entry in self.latest_turn if isinstance(entry, AssistantMessage)]

    @property
    def results(self) -> dict[str, ToolResult]:
        return {entry.call: entry for entry in self.latest_turn if isinstance(entry, ToolResult)}

    @property
    def open_calls(self) -> list[ToolCall]:
        results = self.results
        return [call for reply in self.replies for call in reply.calls if call.id not in results]

    @property
    def ending(self) -> TurnEnd | None:
        return next((entry for entry in self.latest_turn if isinstance(entry, TurnEnd)), None)
