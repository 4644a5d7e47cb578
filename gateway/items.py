"""What waits in an inbox lane. Whatever wakes an agent is one of these."""

from typing import Literal, Self

from channels.messages import Attachment, Chat, Quote, Sender
from config.frozen import Frozen
from config.ids import derived_id
from config.rights import Rights
from config.settings import Mode
from gateway.errands import Errand
from gateway.store import Enqueue, Item, Lane, Revise
from runtime.messages import ToolCall
from runtime.permissions.actions import Action

INBOX = "inbox"
ERRANDS = "errands"  # a queue apart, so that they never take the place of a person's turn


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
    mode: Mode | None = None  # for work that has a permission mode of its own, like a job
    source: Chat | None = None  # where the sender is known, if replies go elsewhere
    errand: Errand | None = None

    @property
    def private(self) -> bool:
        return self.audience is None

    @property
    def person(self) -> str:
        return account_of(self.source or self.chat, self.sender)


class Answer(Frozen):
    """The outcome of an ask."""

    ask: str
    call: ToolCall
    allowed: Action | None = None
    denied: bool = False


class InboxItem(Frozen):
    id: str
    kind: Literal[
        "message",
        "answer",
        "news",  # from Roost, like the end of a command
        "note",  # the same, but it wakes no model
        "errand",  # a job, a heartbeat or a hook
        "report",  # what one of those has posted in this chat; it wakes no model
        "expiry",  # the ask that its text names has run out
        "retry",  # a message again, as it was put to the model before
        "reset",
        "compact",  # its text is what to focus on
        "review",
        "rollover",  # an automatic reset is due, so notes are saved now
        "undo",
        "redo",  # undo, then retry
        "edit",  # a message that takes the place of the last one, if that is what was edited
    ] = "message"
    agent: str
    origin: Origin
    at: float
    message_id: str | None = None
    text: str = ""
    quote: Quote | None = None
    attachments: tuple[Attachment, ...] = ()
    skill: str | None = None  # the instructions of one that was called as a command
    answer: Answer | None = None
    partial: bool = False
    afresh: bool = False  # it gets an empty transcript
    turn: str | None = None  # the turn that has taken it
    tries: int = 0  # turns begun on it that never ended

    @classmethod
    def load(cls, stored: Item) -> Self:
        return cls.model_validate_json(stored.body)

    @property
    def wakes_the_model(self) -> bool:
        return self.kind in ("message", "answer", "news", "retry", "errand")

    @property
    def can_be_stopped(self) -> bool:
        return self.wakes_the_model or (self.kind == "compact" and self.message_id is not None)

    @property
    def message_key(self) -> str:
        return f"{self.origin.chat.address} {self.message_id}"

    def sequel(self, cause: str, **fields: object) -> Self:
        """Work that this item leads to, on the same authority."""
        origin = self.origin.model_copy(update={"parent": self.id, "hops": self.origin.hops + 1})
        same = {"agent": self.agent, "at": self.at, "message_id": self.message_id}
        return self.model_validate(
            {"id": derived_id(self.id, cause), "origin": origin} | same | fields
        )

    def enqueue(self, key: str, due: float | None = None) -> Enqueue:
        return Enqueue(inbox_lane(key), self.id, self.model_dump_json(), due)

    def revise(self, **changes: object) -> Revise:
        return Revise(self.id, self.model_copy(update=changes).model_dump_json())


def account_of(chat: Chat, sender: Sender) -> str:
    return f"{chat.address.channel}:{sender.id}"


def inbox_lane(session_key: str) -> Lane:
    return Lane(ERRANDS if is_own_key(session_key) else INBOX, session_key)


def own_key(agent: str, errand: Errand) -> str:
    """The session of an errand that does not run in a chat's."""
    name = errand.job.removeprefix("hook-")
    place = {"job": f"cron:{name}", "hook": f"hook:{name}", "heartbeat": "heartbeat"}
    return f"agent:{agent}:{place[errand.kind]}"


def is_own_key(session_key: str) -> bool:
    return session_key.split(":")[2:3] in (["cron"], ["hook"], ["heartbeat"])


def stop_key(item_id: str) -> str:
    """Names the record that stops an item (it holds where that was asked), and its signal."""
    return f"stopped:{item_id}"


def halt_key(session_key: str) -> str:
    """Names the signal that kills a session's commands."""
    return f"halt:{session_key}"
