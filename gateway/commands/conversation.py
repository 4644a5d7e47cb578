"""Commands that steer a session: /new, /reset, /stop, /model and /queue."""

import re
from dataclasses import replace

from config.ids import derived_id
from config.rights import Rights
from gateway.attention import latest_thread, muting
from gateway.commands import Call, Command, Declined, Outcome
from gateway.commands.stopping import Work
from gateway.sessions import Sessions, saving
from gateway.store import Change, Store
from runtime.models.names import label_of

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
            Command("stop", "Stop the current work", self._stop, bare="here"),
            Command("mute", "Leave this thread until I am mentioned", self._mute),
            Command(
                "model",
                "Show or change the model",
                self._model,
                Rights.TRUSTED,
                r"default|\S*[-/]\S*",
            ),
            Command(
                "queue",
                "Choose what happens to messages sent mid-turn",
                self._queue,
                bare="|".join(_QUEUE_MODES),
            ),
        )

    async def _new(self, call: Call) -> Outcome:
        check_may_change(call)
        item, text = call.item, call.item.text
        work = await self._work(call)
        work.check_is_theirs_to_stop()
        changes = [*work.stopping(), *work.notice()]
        greeting = "New conversation. What shall we do?"
        choices: dict[str, object] = {"mode": None}
        first, *rest = text.split(maxsplit=1) or [""]
        if item.origin.rights is not Rights.GUEST and (model := call.agent.find_model(first)):
            choices["model"] = label_of(model)
            greeting = f"New conversation, with `{label_of(model)}`. What shall we do?"
            text = "".join(rest)
        changes.append(await self._prefer(call, **choices))
        reset = {"id": derived_id(item.id), "kind": "reset", "text": "" if text else greeting}
        changes.append(item.model_copy(update=reset).enqueue(call.key))
        for key in call.teammates:
            theirs = {"id": derived_id(item.id, key), "agent": key.split(":")[1], "text": ""}
            changes.append(item.model_copy(update=reset | theirs).enqueue(key))
            changes.append(await self._prefer(replace(call, key=key), mode=None))
        if text:
            changes.append(item.model_copy(update={"text": text}).enqueue(call.key))
        return Outcome(changes=changes, signals=work.signals())

    async def _stop(self, call: Call) -> Outcome:
        work, is_guest = await self._work(call), call.item.origin.rights is Rights.GUEST
        if call.item.text.strip().lower() == "here":
            work = work.from_this_chat()
        if is_guest:
            work = work.of_the_sender()
        if work.is_empty:
            work = await self._work_in_their_thread(call) or work
        if work.is_empty:
            return Outcome(f"Nothing{' of yours' * is_guest} is running.")
        return Outcome(f"Stopped{work.extras()}.", work.stopping(), work.signals())

    async def _mute(self, call: Call) -> Outcome:
        chat = call.item.origin.chat
        if chat.kind == "dm" or not chat.address.thread:
            raise Declined(
                "That is for a thread in a group. Elsewhere I speak only when spoken to."
            )
        return Outcome("I'll keep out of this thread until mentioned.", [muting(chat.address)])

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
        if choice and not agent.find_model(choice):
            reply += " It is not a configured one, so it is untried; `/model default` goes back."
        return Outcome(reply, [await self._prefer(call, model=choice)])

    async def _queue(self, call: Call) -> Outcome:
        wanted = call.item.text.strip().lower()
        usage = "Choose with `/queue collect`, `/queue followup` or `/queue steer`."
        if not wanted:
            _, preferences = await self._sessions.find(call.key)
            mode = self._sessions.queue_mode(preferences, call.item.origin.chat.address.channel)
            return Outcome(f"**{mode}**: {_QUEUE_MODES[mode]}.\n\n{usage}")
        check_may_change(call)
        if wanted not in _QUEUE_MODES:
            raise Declined(f"I don't know that mode. {usage}")
        change = await self._prefer(call, queue=wanted)
        return Outcome(f"**{wanted}** it is: {_QUEUE_MODES[wanted]}.", [change])

    async def _work(self, call: Call) -> Work:
        return await Work.in_session(self._store, call, whole_team=True)

    async def _work_in_their_thread(self, call: Call) -> Work | None:
        """On Slack, what is asked in a channel is worked on in a thread."""
        at, sender = call.item.origin.chat.address, call.item.origin.sender
        if at.thread or not (thread := await latest_thread(self._store, at, sender)):
            return None
        key, *teammates = (f"{each}:thread:{thread}" for each in (call.key, *call.teammates))
        return (
            await self._work(replace(call, key=key, teammates=tuple(teammates)))
        ).of_the_sender()

    async def _prefer(self, call: Call, **choices: object) -> Change:
        _, preferences = await self._sessions.find(call.key)
        return saving(call.key, preferences.model_copy(update=choices))


def check_may_change(call: Call) -> None:
    origin = call.item.origin
    if origin.rights is Rights.GUEST and origin.chat.kind != "dm":
        raise Declined("Only an owner or a trusted person can change a group's conversation.")
