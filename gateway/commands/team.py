"""/team: who is working on what."""

from dataclasses import dataclass

from channels.markdown import escape
from gateway import asks
from gateway.commands import Call, Command, Outcome
from gateway.items import InboxItem, inbox_lane, key_of
from gateway.services import Services
from gateway.teams import tasks

_LOOKED_AT, _MAX_TASKS = 200, 30


@dataclass(frozen=True)
class TeamCommands:
    services: Services

    @property
    def commands(self) -> tuple[Command, ...]:
        return (Command("team", "Show who is working on what", self._team),)

    async def _team(self, call: Call) -> Outcome:
        team, lines = self.services.teams.of(call.agent.id, call.item.origin), []
        for member in team.members if team else (call.agent,):
            key, who = key_of(member.id, call.key), await member.identity()
            name = escape(f"{who.emoji} {who.name}")
            lines.append(f"- **{name}** (`@{member.id}`): {await self._state(key, call)}")
            running = await tasks.running_under(self.services.store, key)
            visible = [t for t in running if t.cause.origin.audience == call.item.origin.audience]
            for task in sorted(visible, key=lambda t: t.assignment.lineage)[:_MAX_TASKS]:
                state = ", waiting for an answer" * bool(await self._asks(task.key))
                indent = "  " * len(task.assignment.lineage)
                lines.append(f"{indent}- {task.worker} `{task.id}`: {escape(task.title)}{state}")
        return Outcome("\n".join(lines))

    async def _state(self, key: str, call: Call) -> str:
        stored = await self.services.store.items(inbox_lane(key), _LOOKED_AT)
        items = [item for item in map(InboxItem.load, stored) if item.wakes_the_model]
        if not items:
            return "waiting for an answer" if await self._asks(key) else "idle"
        first, behind = items[0], sum(not item.turn for item in items[1:])
        subject = first.origin.errand.title if first.origin.errand else first.text
        is_ours = first.origin.audience == call.item.origin.audience
        on = f" on “{escape(' '.join(subject[:400].split())[:100])}”" * is_ours
        return f"working{on}{f', with {behind} more to come' * bool(behind)}"

    async def _asks(self, key: str) -> list[asks.Ask]:
        return await asks.still_open(self.services.store, key)
