"""Commands that only look: /status and /whoami."""

from datetime import datetime

from channels.markdown import escape, prose
from gateway.commands import Call, Command, Outcome
from gateway.health import Monitor
from gateway.items import InboxItem, inbox_lane
from gateway.sessions import Session, Sessions
from gateway.store import Store
from runtime.models.names import label_of

_MAX_COUNTED = 1_000


class InformationCommands:
    def __init__(self, store: Store, sessions: Sessions, monitor: Monitor) -> None:
        self._store = store
        self._sessions = sessions
        self._monitor = monitor
        self.commands = (
            Command("status", "Show this conversation's model, size and cost", self._status),
            Command("whoami", "Show your id and rights", self._whoami),
        )

    async def _status(self, call: Call) -> Outcome:
        origin = call.item.origin
        session, preferences = await self._sessions.find(call.key)
        stored = await self._store.items(inbox_lane(call.key), _MAX_COUNTED)
        waiting = sum(not InboxItem.load(item).turn for item in stored)
        mode = self._sessions.queue_mode(preferences, origin.chat.address.channel)
        identity = await call.agent.identity()
        lines = [
            f"Model: `{label_of(call.agent.model_for(preferences.model))}`",
            *[f"Runtime: {call.agent.runtime}"] * (call.agent.runtime != "roost"),
            f"Session: `{call.key}`",
            *(self._figures(session) if session else ()),
            f"Queue: {mode}; {'working' if len(stored) > waiting else 'idle'}, {waiting} waiting",
        ]
        if origin.private:
            lines += map(prose, (await self._monitor.report()).lines())
        title = escape(f"{identity.emoji} {identity.name}".strip())
        return Outcome(f"**{title}**\n\n" + "\n".join(f"- {line}" for line in lines))

    def _figures(self, session: Session) -> list[str]:
        usage, began = (
            session.usage,
            datetime.fromtimestamp(session.started_at, self._sessions.zone),
        )
        cost = "" if usage.usd is None else f", ${usage.usd:.4f}"
        return [
            f"Began: {began:%a %d %b, %H:%M}; {session.turns} turn{'s' * (session.turns != 1)}",
            f"Context: {session.context_tokens:,} tokens",
            f"Used: {usage.prompt:,} in ({usage.cache_read:,} cached), {usage.output:,} out{cost}",
        ]

    async def _whoami(self, call: Call) -> Outcome:
        origin = call.item.origin
        return Outcome(
            f"You are {escape(origin.sender.name)}, `{origin.person}`, with {origin.rights} "
            f"rights. This chat is `{origin.chat.address.chat}`, and its session is `{call.key}`."
        )
