"""Commands about what the agent has in view: /undo, /retry, /compact and /context."""

from collections import Counter
from dataclasses import dataclass, replace

from gateway.commands import Call, Command, Declined, Outcome
from gateway.commands.conversation import check_may_change
from gateway.commands.stopping import Work
from gateway.sessions import Sessions, TranscriptUnreadable
from gateway.store import Store
from runtime import history
from runtime.fitting import BYTES_PER_TOKEN
from runtime.messages import AssistantMessage, ToolResult
from runtime.models.base import ModelError
from runtime.programs.pool import Runtimes
from runtime.transcript import Compaction, Entry, Snapshot

_PARTS = {AssistantMessage: "My replies and calls", ToolResult: "Tool output"}


@dataclass(frozen=True)
class HistoryCommands:
    store: Store
    sessions: Sessions
    models: Runtimes

    @property
    def commands(self) -> tuple[Command, ...]:
        return (
            Command("undo", "Take back the last exchange", lambda call: self._rewind(call, "undo")),
            Command(
                "retry", "Answer the last message again", lambda call: self._rewind(call, "redo")
            ),
            Command("compact", "Summarise the conversation to make room", self._compact),
            Command("context", "Show what fills the model's window", self._context),
        )

    async def _rewind(self, call: Call, kind: str) -> Outcome:
        check_may_change(call)
        work = await Work.in_session(self.store, call)
        work.check_is_theirs_to_stop()
        work = replace(work, asks=[])  # the rewind withdraws those that it takes back
        chore = call.item.model_copy(update={"kind": kind}).enqueue(call.key)
        return Outcome(
            changes=[*work.interrupting(), *work.notice(), chore], signals=work.signals()
        )

    async def _compact(self, call: Call) -> Outcome:
        check_may_change(call)
        return Outcome(changes=[call.item.model_copy(update={"kind": "compact"}).enqueue(call.key)])

    async def _context(self, call: Call) -> Outcome:
        session, preferences = await self.sessions.find(call.key)
        if not session or (session.private and not call.item.origin.private):
            return Outcome("Nothing yet: this conversation has not begun.")
        try:
            entries = await self.sessions.entries(session)
            models = self.models[call.agent.runtime]
            profile = await models.get(call.agent.model_for(preferences.model)).profile()
        except (TranscriptUnreadable, ModelError):
            raise Declined("I cannot tell just now; see /status.") from None
        parts = {
            name: round(size / BYTES_PER_TOKEN) for name, size in _sizes(entries).items() if size
        }
        total, window = sum(parts.values()), profile.context_window
        lines = [f"About **{total:,}** of {window:,} tokens ({total / window:.0%}).", ""]
        lines += (f"- {name}: {tokens:,}" for name, tokens in parts.items())
        return Outcome("\n".join([*lines, "", "/compact makes room; /new starts afresh."]))


def _sizes(entries: list[Entry]) -> Counter[str]:
    sizes: Counter[str] = Counter()
    if prompt := next((each for each in reversed(entries) if isinstance(each, Snapshot)), None):
        sizes["Persona, skills and notes"] = len(prompt.system.encode())
        sizes[f"{len(prompt.tools)} tools"] = prompt.size - len(prompt.system.encode())
    summary = sum(len(each.summary.encode()) for each in entries if isinstance(each, Compaction))
    sizes.update({"Summary": summary, "Messages": -summary})
    for message in history.messages_of(history.turns_of(entries)):
        sizes[_PARTS.get(type(message), "Messages")] += history.size([message])
    return sizes
