"""/sessions: list, show, export, archive and delete conversations."""

import asyncio
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from channels.markdown import code, escape
from channels.messages import File
from config.rights import Rights
from config.text import write_atomic
from gateway.commands import Call, Command, Declined, Outcome
from gateway.commands.hints import hint
from gateway.items import is_fleeting
from gateway.library import InUse, export_file
from gateway.outbox import Post
from gateway.services import Services
from gateway.sessions import Session

_LISTED, _SHOWN = 30, 3_000
_USAGE = (
    "`/sessions show ID` shows one; `export`, `archive` and `delete` take an id too. "
    "`/sessions all` lists every one."
)


@dataclass(frozen=True)
class SessionCommands:
    services: Services

    @property
    def commands(self) -> tuple[Command, ...]:
        bare = r"all|(show|export|archive|delete) [\w-]*\d[\w-]*( jsonl)?"
        return (Command("sessions", "Manage past conversations", self._run, Rights.OWNER, bare),)

    async def _run(self, call: Call) -> Outcome:
        if not call.item.origin.private:
            raise Declined("Ask me that in our private chat.")
        sessions = await self.services.sessions.everything()
        usage = hint(call.item.origin, _USAGE)
        match call.item.text.lower().split():
            case [] | ["list"]:
                chats = [s for s in sessions if not (s.archived or is_fleeting(s.key))]
                return Outcome(self._listing(chats[:_LISTED], usage))
            case ["all"]:
                return Outcome(self._listing(sessions, usage))
            case ["show" | "export" | "archive" | "delete" as verb, wanted] | [
                "export",
                wanted,
                "jsonl" as verb,
            ]:
                found = [each for each in sessions if wanted in (each.id, _short(each))]
                if len(found) != 1:
                    told = "That is not the id of one session. /sessions lists them."
                    raise Declined(hint(call.item.origin, told))
                try:
                    return await self._do(verb, found[0], call)
                except InUse:
                    raise Declined("It is at work or waiting. Send /stop there first.") from None
                except OSError as error:
                    raise Declined(f"That did not work: {escape(str(error))}") from None
        raise Declined(usage)

    async def _do(self, verb: str, session: Session, call: Call) -> Outcome:
        library = self.services.library
        if verb == "archive":
            await library.archive(session)
            return Outcome("Archived. It can still be searched, and is kept until you delete it.")
        if verb == "delete":
            await library.delete(session)
            return Outcome(
                "Deleted, with its files. Notes that were made from it stay; see /memory."
            )
        text = await (library.as_jsonl if verb == "jsonl" else library.as_markdown)(session)
        if verb == "show":
            return Outcome(f"{self._line(session)}\n\n{'…' * (len(text) > _SHOWN)}{text[-_SHOWN:]}")

        kind, chat = "jsonl" if verb == "jsonl" else "md", call.item.origin.chat
        file = export_file(library.home.media(session.key), session, kind)
        await asyncio.to_thread(_save, file, text)
        courier = self.services.couriers.get(chat.address.via)
        if not courier or len(text.encode(errors="replace")) > courier.channel.can.max_file:
            return Outcome(f"Saved as {code(str(file))}")
        await asyncio.to_thread(_save, copy := library.home.outgoing / call.item.id, text)
        post = Post(chat=chat, text="", file=File(path=str(copy), name=file.name))
        return Outcome(changes=[post.enqueue(call.item.id)])

    def _listing(self, sessions: list[Session], usage: str) -> str:
        lines = [f"- {self._line(session)}" for session in sessions]
        return "\n".join([*lines, "", usage]) if lines else "There are no sessions."

    def _line(self, session: Session) -> str:
        when = datetime.fromtimestamp(session.updated_at, self.services.sessions.zone)
        turns = f"{session.turns} turn{'s' * (session.turns != 1)}"
        facts = f"{when:%Y-%m-%d %H:%M}, {turns}{', archived' * session.archived}"
        return f"`{_short(session)}` `{session.key}` {facts}: {escape(session.title)}"


def _short(session: Session) -> str:
    return session.id[-12:-4]


def _save(file: Path, text: str) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    write_atomic(file, text.encode(errors="replace"))
