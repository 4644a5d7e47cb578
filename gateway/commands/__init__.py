"""Slash commands. They are answered as they arrive, without waiting for the session's lane."""

import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field

from channels.base import MenuEntry
from channels.messages import Inbound
from config.rights import Rights
from gateway.agents import Agent
from gateway.items import InboxItem
from gateway.observing.arrivals import Verdict
from gateway.store import Change

_COMMAND = re.compile(r"(/?)([A-Za-z]+)(?:\s+(.*))?", re.DOTALL)
_TOPICS = {
    "This conversation": ("new", "reset", "stop", "undo", "retry", "compact", "context", "status"),
    "How I answer": ("model", "voice", "queue", "mute"),
    "Work and costs": ("jobs", "team", "skills", "memory", "sessions", "usage", "budget"),
    "Access": ("approve", "mode", "grants", "pair", "nodes", "mcp", "whoami"),
}


@dataclass(frozen=True)
class Call:
    item: InboxItem  # what the message would have become; its text is the command's arguments
    key: str
    agent: Agent
    tapped: bool = False  # it came from a button
    teammates: tuple[str, ...] = ()  # the keys of the other members' sessions in this chat


@dataclass(frozen=True)
class Outcome:
    """Committed together with the fact that the command has been seen, so it acts once."""

    reply: str = ""
    changes: list[Change] = field(default_factory=list)
    signals: list[str] = field(default_factory=list)
    released: tuple[Inbound, ...] = ()  # an owner's messages that waited for this command
    verdict: Verdict = "queued"  # admission fills in these two, for `roost trace`
    command: str = ""


class Declined(Exception):
    """The message tells the sender why, and what to do instead."""


@dataclass(frozen=True)
class Command:
    name: str
    description: str  # empty for one that is left out of menus
    run: Callable[[Call], Awaitable[Outcome]]
    rights: Rights = Rights.GUEST
    # The arguments that make it a command with no slash too, as in "@bot queue steer". With any
    # others, as in "@bot help me pack", it is a message.
    bare: str = ""


class Commands:
    def __init__(self, commands: Iterable[Command], hints: Mapping[str, str]) -> None:
        self._hints = hints  # by `Address.via`
        helping = (Command("help", "List the commands", self._help), Command("start", "", self._hi))
        self._commands = {command.name: command for command in (*commands, *helping)}

    @property
    def menu(self) -> list[MenuEntry]:
        return [MenuEntry(c.name, c.description) for c in self._commands.values() if c.description]

    def find(self, text: str, *, bare: bool = False) -> tuple[Command, str] | None:
        """The command and its arguments. Anything else, such as a path, is for the agent."""
        match = _COMMAND.fullmatch(text.strip())
        if not (match and (command := self._commands.get(match[2].lower()))):
            return None
        arguments = match[3] or ""
        fits = not arguments or re.fullmatch(command.bare, arguments, re.IGNORECASE)
        return (
            (command, arguments)
            if match[1] or (bare and fits and (arguments or command.description))
            else None
        )

    async def _help(self, call: Call) -> Outcome:
        rights = call.item.origin.rights
        lines = {
            command.name: f"/{command.name} – {command.description}"
            for command in self._commands.values()
            if command.description and rights.covers(command.rights)
        }
        topics = {t: [lines.pop(n) for n in names if n in lines] for t, names in _TOPICS.items()}
        topics["More"] = list(lines.values())
        blocks = ["\n- ".join([f"**{topic}**", *found]) for topic, found in topics.items() if found]
        hint = self._hints.get(call.item.origin.chat.address.via, "")
        return Outcome("\n\n".join([*blocks, hint]).strip())

    async def _hi(self, call: Call) -> Outcome:
        return Outcome("Hello. Write me anything to begin; /help lists the commands.")
