"""All that is under way in a session, and what it takes to stop it."""

from dataclasses import dataclass, replace
from typing import Self

from config.clock import DAY
from config.rights import Rights
from gateway.asks import Ask, still_open
from gateway.commands import Call, Declined
from gateway.conversation import running_in
from gateway.items import InboxItem, halt_key, inbox_lane, stop_key
from gateway.outbox import Post
from gateway.store import Change, Put, Store

_MAX_STOPPED = 10_000


@dataclass(frozen=True)
class Work:
    call: Call
    items: list[InboxItem]
    asks: list[Ask]
    commands: int  # in the background; the others end with their turn

    @classmethod
    async def in_session(cls, store: Store, call: Call) -> Self:
        stored = await store.items(inbox_lane(call.key), _MAX_STOPPED)
        items = [item for item in map(InboxItem.load, stored) if item.can_be_stopped]
        return cls(
            call, items, await still_open(store, call.key), await running_in(store, call.key)
        )

    def check_is_theirs_to_stop(self) -> None:
        by, everything = self.call.item.origin, (*self.items, *(ask.cause for ask in self.asks))
        if by.rights is Rights.GUEST and any(
            item.origin.person != by.person for item in everything
        ):
            raise Declined("Somebody else is waiting for an answer here. Try again in a moment.")

    def from_this_chat(self) -> Self:
        here = self.call.item.origin.chat.address
        items = [item for item in self.items if item.origin.chat.address == here]
        asks = [ask for ask in self.asks if ask.cause.origin.chat.address == here]
        return replace(self, items=items, asks=asks, commands=0)

    def of_the_sender(self) -> Self:
        person = self.call.item.origin.person
        shared = {item.turn for item in self.items if item.origin.person != person} - {None}
        items = [i for i in self.items if i.origin.person == person and i.turn not in shared]
        asks = [ask for ask in self.asks if ask.cause.origin.person == person]
        return replace(self, items=items, asks=asks, commands=0)

    def interrupting(self) -> list[Change]:
        here = str(self.call.item.origin.chat.address)
        return [Put(stop_key(item.id), here, ttl=30 * DAY) for item in self.items]

    def stopping(self) -> list[Change]:
        by, changes = self.call.item, self.interrupting()
        for ask in self.asks:
            changes += ask.closing("withdrawn", by, by.at)
            changes.append(ask.note("was withdrawn by a stop, so nothing was done", by.at))
        return changes

    def signals(self) -> list[str]:
        halt = [halt_key(self.call.key)] if self.commands else []
        return [*(stop_key(item.id) for item in self.items), *halt]

    def notice(self) -> list[Change]:
        """For a command whose own answer does not say what it has stopped."""
        item, extras = self.call.item, self.extras()
        post = Post(chat=item.origin.chat, text=f"Stopped{extras}.", tone="notice")
        return [post.enqueue(item.id, "dropped")] if extras else []

    def extras(self) -> str:
        """What goes with the running turn, to follow the word "Stopped"."""
        counts = {
            "dropped {} waiting message": sum(not item.turn for item in self.items[1:]),
            "killed {} command": self.commands,
            "withdrew {} request": len(self.asks),
        }
        return "".join(f", and {text.format(n)}{'s' * (n > 1)}" for text, n in counts.items() if n)
