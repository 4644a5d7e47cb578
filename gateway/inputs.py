"""Turns a batch of inbox items into the entries that open a turn, or that join it."""

from collections.abc import Sequence
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from config.clock import Clock
from gateway import asks, chatlog, wording
from gateway.attachments import Attachments
from gateway.items import InboxItem
from gateway.store import Lease, Store
from runtime.asks import Question
from runtime.messages import AssistantMessage
from runtime.transcript import Answered, Asked, Entry, Input, Transcript, TurnStart


@dataclass(frozen=True)
class Inputs:
    store: Store
    clock: Clock
    zone: ZoneInfo
    lease: Lease
    attachments: Attachments
    turn: str

    def has_started(self, transcript: Transcript) -> bool:
        first = transcript.latest_turn[:1]
        return any(isinstance(entry, TurnStart) and entry.turn == self.turn for entry in first)

    async def missing(
        self,
        transcript: Transcript,
        items: Sequence[InboxItem],
        overheard: chatlog.Overheard,
        *,
        fetch: bool,
    ) -> list[Entry]:
        """Those that the transcript does not have yet."""
        started = self.has_started(transcript)
        recorded = transcript.latest_turn if started else []
        waiting = list(transcript.unanswered.values()) if started else transcript.parked_on
        entries: list[Entry] = []
        for item in (item for item in items if not _is_among(item, recorded)):
            files = [await self.attachments.describe(a, fetch=fetch) for a in item.attachments]
            said = wording.input_for(item, self.zone, overheard.before.get(item.id, ()), files)
            answered = await self._as_an_answer(item, said, waiting) if item is items[0] else None
            entries += [answered] if answered else _as_a_message(item, said)
        if started:
            return [entry for entry in entries if entry not in recorded]
        resumes = isinstance(entries[0], Answered)
        return [TurnStart(turn=self.turn, at=self.clock.now(), resumes=resumes), *entries]

    async def _as_an_answer(
        self, item: InboxItem, said: Input, waiting: list[Asked]
    ) -> Answered | None:
        """If nothing has come between an ask and its answer, the call goes on where it stopped."""
        if answer := item.answer:
            is_awaited = any(asked.ask == answer.ask for asked in waiting)
            return _answered(item, answer.call.id) if is_awaited else None
        match waiting:
            case [Asked(need=Question() as question) as asked] if item.kind == "message":
                if await self._takes_as_typed(asked, item, question.read(item.text)):
                    plain = said.text == item.text
                    text = f"The answer: {question.read(item.text) if plain else said.text}"
                    return Answered(item=item.id, call=asked.call.id, text=text)
        return None

    async def _takes_as_typed(self, asked: Asked, item: InboxItem, shown: str) -> bool:
        for ask in await asks.find(self.store, asked.ask):
            now, own = self.clock.now(), ask.cause.origin
            if ask.is_open(now) and ask.is_for(item.origin) and item.origin.rights is own.rights:
                closing = ask.closing(shown, item, now)
                return await self.store.commit(ask.unchanged(), *closing, lease=self.lease)
            return ask.closed_by == item.id
        return False


def _is_among(item: InboxItem, entries: list[Entry]) -> bool:
    """By the last entry that it makes, since a crash can leave only the first ones."""
    own = [e for e in entries if isinstance(e, Input | Answered) and e.item == item.id]
    is_approval = item.answer and item.answer.allowed
    return any(isinstance(entry, Answered) or not is_approval for entry in own)


def _as_a_message(item: InboxItem, said: Input) -> list[Entry]:
    """A late approval makes its call afresh, since the first has had its result."""
    if not (item.answer and item.answer.allowed):
        return [said]
    call = item.answer.call.model_copy(update={"id": f"late_{item.id}"})
    return [said, AssistantMessage(parts=(call,)), _answered(item, call.id)]


def _answered(item: InboxItem, call: str) -> Answered:
    assert item.answer
    allowed, denied = item.answer.allowed, item.answer.denied
    return Answered(item=item.id, call=call, allowed=allowed, text=item.text, denied=denied)
