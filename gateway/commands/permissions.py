"""An owner's view of permissions: /mode and /grants."""

import asyncio
from dataclasses import dataclass
from datetime import datetime

from channels.markdown import code, prose
from config.rights import Rights
from config.settings import Mode
from gateway import grants
from gateway.commands import Call, Command, Declined, Outcome
from gateway.commands.hints import hint
from gateway.conversation import mode_in
from gateway.sessions import Sessions, saving
from gateway.store import Store
from runtime.shell import Shell

_MODES: dict[Mode, str] = {
    "standard": "I ask before paths outside the workspace, secrets and destructive commands",
    "extended": "I ask before secrets and destructive commands",
    "full": "I ask only before catastrophic commands, and use no sandbox in our private chat",
}
_MODE_USAGE = (
    "Choose with `/mode standard`, `extended`, `full` or `default`. That is for this "
    "conversation; add `workspace` for all that work in its folder."
)
_GRANTS_USAGE = "`/grants revoke ID` or `all` takes them back. `/grants log` shows decisions."
_NO_GRANTS = "There are no grants."
_LOG_LINES = 30


@dataclass(frozen=True)
class PermissionCommands:
    store: Store
    sessions: Sessions
    shell: Shell

    @property
    def commands(self) -> tuple[Command, ...]:
        return (
            Command(
                "mode",
                "Show or change what I ask before doing",
                self._mode,
                Rights.OWNER,
                r"(standard|extended|full|default)( workspace)?",
            ),
            Command(
                "grants",
                "List or revoke standing approvals",
                self._grants,
                Rights.OWNER,
                r"log|revoke \w+",
            ),
        )

    async def _mode(self, call: Call) -> Outcome:
        workspace = call.agent.workspace(call.item.origin, call.key)
        wanted, *scope = call.item.text.lower().split() or [""]
        if not wanted:
            now = await mode_in(self.store, self.sessions, call.key, call.agent, workspace)
            problem = await self.shell.sandbox_problem()
            warning = f"\n\nThere is no sandbox: {prose(problem)}" if problem else ""
            return Outcome(f"**{now.title()}**: {_MODES[now]}.{warning}\n\n{_MODE_USAGE}")
        mode = next((mode for mode in _MODES if mode == wanted), None)
        if (mode is None and wanted != "default") or scope not in ([], ["workspace"]):
            raise Declined(f"I don't know that mode. {_MODE_USAGE}")

        _, preferences = await self.sessions.find(call.key)
        own = preferences.model_copy(update={"mode": None if scope else mode})
        changes = [saving(call.key, own), *([grants.choosing(workspace, mode)] if scope else [])]
        where = "this workspace" if scope else "this conversation"
        told = f"**{mode.title()}** for {where}: {_MODES[mode]}." if mode else ""
        return Outcome(
            told or f"Now {where} follows the default. /mode shows what that is.", list(changes)
        )

    async def _grants(self, call: Call) -> Outcome:
        if not call.item.origin.private:
            raise Declined("Ask me that in our private chat.")
        given = await grants.in_force(self.store, self.sessions)
        usage = hint(call.item.origin, _GRANTS_USAGE)
        match call.item.text.lower().split():
            case [] | ["list"]:
                lines = [*map(_described, given), "", usage]
                return Outcome("\n".join(lines) if given else _NO_GRANTS)
            case ["log"]:
                return Outcome(await self._log(_LOG_LINES))
            case ["log", count] if count.isdecimal() and len(count) < 6 and int(count):
                return Outcome(await self._log(int(count)))
            case ["revoke", which]:
                if not (chosen := [grant for grant in given if which in ("all", grant.id[:8])]):
                    told = "No grant has that id. /grants lists them." if given else _NO_GRANTS
                    raise Declined(hint(call.item.origin, told))
                told = "\n".join(["Revoked:", *map(_described, chosen)])
                return Outcome(told, [grant.revoking() for grant in chosen])
        raise Declined(usage)

    async def _log(self, count: int) -> str:
        def line(body: str) -> str:
            each = grants.Decision.model_validate_json(body)
            when = datetime.fromtimestamp(each.at, self.sessions.zone)
            what = f"{each.kind} {code(each.subject[:200])} for `{each.asked_by}`"
            return f"- {when:%Y-%m-%d %H:%M} {what}: {each.decision}"

        entries = (await self.store.read_log(grants.DECISIONS))[-count:]
        text = await asyncio.to_thread(lambda: "\n".join(line(entry.body) for entry in entries))
        return text or "Nothing has been decided yet."


def _described(grant: grants.Grant) -> str:
    folder = f" in {code(grant.folder)}" if grant.folder else ""
    scope = f"{'session' if grant.session_key else 'workspace'} {code(grant.place)}"
    return f"- `{grant.id[:8]}`: {grant.kind} {code(grant.subject[:300])}{folder}; {scope}"
