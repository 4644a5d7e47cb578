"""Commands that steer a session: /new, /reset, /stop, /model and /queue."""

import re

from config.clock import DAY
from config.ids import derived_id
from config.rights import Rights
from gateway.commands import Call, Command, Declined, Outcome
from gateway.items import InboxItem, inbox_lane, stop_key
from gateway.outbox import Post
from gateway.sessions import Sessions, saving
from gateway.store import Change, Put, Store
from runtime.models.names import label_of

_MAX_STOPPED = 10_000
_QUEUE_MODES = {
    "collect": "messages that arrive while I work are answered together afterwards",
    "followup": "messages that arrive while I work are answered one by one afterwards",
    "steer": "messages that arrive while I work reach me after my current step",
}


class ConversationCommands:
    def __init__(self, store: Store, sessions: Sessions) -> None:
        self._store = store
        self._sessions = sessions
        self.commands = (
            Command("new", "Start a new conversation", self._new),
            Command("reset", "The same as /new", self._new),
            Command("stop", "Stop the current work", self._stop),
            Command("model", "Show or change the model", self._model, Rights.TRUSTED),
            Command("queue", "Choose what happens to messages sent mid-turn", self._queue),
        )

    async def _new(self, call: Call) -> Outcome:
        _check_may_change(call)
        item, text = call.item, call.item.text
        earlier = await self._messages(call)
        others = any(each.origin.person != item.origin.person for each in earlier)
        if others and item.origin.rights is Rights.GUEST:
            raise Declined("Somebody else is waiting for an answer here. Try again in a moment.")
        changes = _stopping(earlier, call)
        if dropped := _dropped(earlier):
            notice = Post(chat=item.origin.chat, text=f"Stopped{dropped}.", tone="notice")
            changes.append(notice.enqueue(item.id, "dropped"))
        greeting = "New conversation. What shall we do?"
        first, *rest = text.split(maxsplit=1) or [""]
        if item.origin.rights is not Rights.GUEST and (model := call.agent.find_model(first)):
            changes.append(await self._prefer(call, model=label_of(model)))
            greeting = f"New conversation, with `{label_of(model)}`. What shall we do?"
            text = "".join(rest)
        reset = {"id": derived_id(item.id), "kind": "reset", "text": "" if text else greeting}
        changes.append(item.model_copy(update=reset).enqueue(call.key))
        if text:
            changes.append(item.model_copy(update={"text": text}).enqueue(call.key))
        return Outcome(changes=changes, signals=[stop_key(each.id) for each in earlier])

    async def _stop(self, call: Call) -> Outcome:
        origin = call.item.origin
        items = await self._messages(call)
        if call.item.text.strip().lower() == "here":
            items = [item for item in items if item.origin.chat.address == origin.chat.address]
        if origin.rights is Rights.GUEST:
            shared = {item.turn for item in items if item.origin.person != origin.person} - {None}
            items = [i for i in items if i.origin.person == origin.person and i.turn not in shared]
        if not items:
            yours = " of yours" if origin.rights is Rights.GUEST else ""
            return Outcome(f"Nothing{yours} is running.")
        signals = [stop_key(item.id) for item in items]
        return Outcome(f"Stopped{_dropped(items)}.", _stopping(items, call), signals)

    async def _model(self, call: Call) -> Outcome:
        agent, wanted = call.agent, call.item.text.strip()
        if not wanted:
            _, preferences = await self._sessions.find(call.key)
            choices = ", ".join(f"`{label_of(endpoint)}`" for endpoint in agent.endpoints)
            return Outcome(
                f"This conversation uses `{label_of(agent.model_for(preferences.model))}`.\n\n"
                f"Configured: {choices}. Switch with `/model NAME`, or back with `/model default`."
            )
        choice = None if wanted.lower() == "default" else wanted
        if choice and not re.fullmatch(r"[\w./:@-]{1,200}", choice):
            raise Declined("That does not look like a model's name. /model lists some.")
        if choice and not agent.find_model(choice) and call.item.origin.rights is not Rights.OWNER:
            raise Declined("Only an owner can choose a model that is not configured. See /model.")
        reply = f"From your next message on, I use `{label_of(agent.model_for(choice))}`."
        return Outcome(reply, [await self._prefer(call, model=choice)])

    async def _queue(self, call: Call) -> Outcome:
        wanted = call.item.text.strip().lower()
        usage = "Choose with `/queue collect`, `/queue followup` or `/queue steer`."
        if not wanted:
            _, preferences = await self._sessions.find(call.key)
            mode = self._sessions.queue_mode(preferences, call.item.origin.chat.address.channel)
            return Outcome(f"**{mode}**: {_QUEUE_MODES[mode]}.\n\n{usage}")
        _check_may_change(call)
        if wanted not in _QUEUE_MODES:
            raise Declined(f"I don't know that mode. {usage}")
        change = await self._prefer(call, queue=wanted)
        return Outcome(f"**{wanted}** it is: {_QUEUE_MODES[wanted]}.", [change])

    async def _messages(self, call: Call) -> list[InboxItem]:
        stored = await self._store.items(inbox_lane(call.key), _MAX_STOPPED)
        return [item for item in map(InboxItem.load, stored) if item.kind == "message"]

    async def _prefer(self, call: Call, **choices: object) -> Change:
        _, preferences = await self._sessions.find(call.key)
        return saving(call.key, preferences.model_copy(update=choices))


def _stopping(items: list[InboxItem], call: Call) -> list[Change]:
    here = str(call.item.origin.chat.address)
    return [Put(stop_key(item.id), here, ttl=30 * DAY) for item in items]


def _dropped(items: list[InboxItem]) -> str:
    waiting = sum(not item.turn for item in items[1:])
    return f", and dropped {waiting} waiting message{'s' * (waiting > 1)}" if waiting else ""


def _check_may_change(call: Call) -> None:
    origin = call.item.origin
    if origin.rights is Rights.GUEST and origin.chat.kind != "dm":
        raise Declined("Only an owner or a trusted person can change a group's conversation.")
