"""Roost's own runtime: ask the model, run its tools, repeat.

Each step is decided from the transcript alone, so resuming after a crash is no special case.
"""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from runtime import fitting, history
from runtime.calls import run_calls
from runtime.compaction import is_crowded
from runtime.messages import AssistantMessage
from runtime.models.base import Fault, ModelError, Profile, Request, Retrying
from runtime.prompt import snapshot
from runtime.tools.base import Tool
from runtime.tools.offering import tools_for
from runtime.transcript import Answered, Reason, Snapshot, TurnEnd
from runtime.turn import Event, Turn

_MAX_TRIMS = 5  # for one model call
_MAX_SAME_FAILURES = 3
_MAX_DENIALS = 3
_REASONS: dict[Fault, Reason] = {
    "invalid": "rejected",
    "too_long": "rejected",
    "budget": "over_budget",
}


class Loop:
    def __init__(self, tools: Sequence[Tool]) -> None:
        self._tools = tools

    async def run(self, turn: Turn) -> AsyncGenerator[Event]:
        offered = await tools_for(turn, self._tools)
        tools = _usable(turn, offered)
        try:
            profile = await turn.model.profile()
            # A conversation that is under way keeps its prompt, which the provider has cached.
            under_way = any(isinstance(entry, Snapshot) for entry in turn.transcript.entries)
            prompt = await snapshot(turn, offered if under_way else list(tools.values()), profile)
            while True:
                async with aclosing(run_calls(turn, tools)) as calls:
                    async for event in calls:
                        yield event
                if ending := _ending(turn):
                    if not profile.chat_only and is_crowded(
                        turn.transcript.entries, prompt, profile
                    ):
                        ending = ending.model_copy(update={"crowded": True})
                    break
                if turn.transcript.replies:
                    await turn.steer()
                    if not turn.only and (now := await tools_for(turn, self._tools)) != offered:
                        offered, tools = now, _usable(turn, now)
                        prompt = await snapshot(turn, offered, profile)
                async with aclosing(_ask(turn, prompt, profile)) as events:
                    async for streamed in events:
                        yield streamed
        except ModelError as error:
            ending = TurnEnd(reason=_REASONS.get(error.fault, "model_failed"), detail=str(error))
        await turn.transcript.append(ending)
        yield ending


def _usable(turn: Turn, offered: Sequence[Tool]) -> dict[str, Tool]:
    return {tool.name: tool for tool in offered if not turn.only or tool.name in turn.only}


async def _ask(turn: Turn, prompt: Snapshot, profile: Profile) -> AsyncGenerator[Event]:
    """One model call. Trims are recorded only with the reply, once they are known to help."""
    turns = history.turns_of(turn.transcript.entries, headings=not profile.chat_only)
    trims = []
    trim = fitting.trim_to_fit(turns, prompt, profile)
    while True:
        if trim:
            trims.append(trim)
            turns = history.trimmed(turns, trim)
        messages = history.messages_of(turns)
        if not prompt.tools:
            messages = history.flattened(messages)
        request = Request(prompt.system, prompt.tools, messages)
        try:
            async with aclosing(turn.model.stream(request)) as events:
                async for event in events:
                    if isinstance(event, AssistantMessage):
                        turn.transcript.note(*trims, event)
                        if event.calls:  # otherwise the turn's end follows at once
                            await turn.transcript.append()
                    yield event
            return
        except ModelError as error:
            if len(trims) == _MAX_TRIMS or not (trim := fitting.trim_after(error.fault, turns)):
                raise
            yield Retrying()


def _ending(turn: Turn) -> TurnEnd | None:
    if turn.transcript.open_calls:
        return TurnEnd(reason="parked")
    exchange, results = turn.transcript.exchange, turn.transcript.results
    replies = [entry for entry in exchange if isinstance(entry, AssistantMessage)]
    denials = [entry.denied for entry in exchange if isinstance(entry, Answered)]
    if sum(denials[-_MAX_DENIALS:]) == _MAX_DENIALS:
        return TurnEnd(reason="denied")
    if replies and replies[-1].stop == "refusal":
        return TurnEnd(reason="rejected", detail="The model declined to answer.")
    if replies and not replies[-1].calls:
        return TurnEnd(reason="done")
    if replies and any(results[call.id].ends_turn for call in replies[-1].calls):
        return TurnEnd(reason="cut_short")

    failures = [
        {
            (call.name, repr(call.arguments), results[call.id].text)
            for call in reply.calls
            if results[call.id].failed
        }
        for reply in replies[-_MAX_SAME_FAILURES:]
    ]
    if len(failures) == _MAX_SAME_FAILURES and (repeated := set.intersection(*failures)):
        name, _, error = min(repeated)
        return TurnEnd(reason="going_in_circles", detail=f"{name}: {history.shortened(error, 300)}")
    if len(replies) >= turn.max_steps:
        return TurnEnd(reason="step_limit", detail=str(turn.max_steps))
    return None
