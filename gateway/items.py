"""What waits in an inbox lane. Whatever wakes an agent is one of these."""

from typing import Literal, Self

from channels.messages import Chat, Quote, Sender
from config.frozen import Frozen
from config.rights import Rights
from gateway.store import Enqueue, Item, Lane, Revise

INBOX = "inbox"


class Origin(Frozen):
    """On whose authority work runs. Work that it leads to copies this, and can only narrow it."""

    sender: Sender
    rights: Rights
    audience: str | None  # names the room; None in an owner's private chat
    chat: Chat  # where replies go
    accounts: tuple[str, ...]  # who is charged
    root: str  # the item made from the person's message
    parent: str | None = None
    hops: int = 0

    @property
    def private(self) -> bool:
        return self.audience is None

    @property
    def person(self) -> str:
        return account_of(self.chat, self.sender)


class InboxItem(Frozen):
    id: str
    kind: Literal["message", "reset"] = "message"
    agent: str
    origin: Origin
    at: float
    message_id: str | None = None
    text: str = ""
    quote: Quote | None = None
    partial: bool = False
    turn: str | None = None  # the turn that has taken it
    tries: int = 0  # turns begun on it that never ended

    @classmethod
    def load(cls, stored: Item) -> Self:
        return cls.model_validate_json(stored.body)

    def enqueue(self, key: str) -> Enqueue:
        return Enqueue(inbox_lane(key), self.id, self.model_dump_json())

    def revise(self, **changes: object) -> Revise:
        return Revise(self.id, self.model_copy(update=changes).model_dump_json())


def account_of(chat: Chat, sender: Sender) -> str:
    return f"{chat.address.channel}:{sender.id}"


def inbox_lane(session_key: str) -> Lane:
    return Lane(INBOX, session_key)


def stop_key(item_id: str) -> str:
    """Names the record that stops an item (it holds where that was asked), and its signal."""
    return f"stopped:{item_id}"
