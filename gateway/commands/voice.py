"""/voice: when replies are spoken."""

from gateway.commands import Call, Command, Declined, Outcome
from gateway.commands.conversation import check_may_change
from gateway.sessions import Sessions, saving
from gateway.store import Change

_MODES = {
    "off": "I answer in text only",
    "always": "I speak every answer too",
    "inbound": "I answer voice with voice",
    "tagged": "I speak an answer when I think that it helps",
}
_USAGE = "Choose with `/voice off`, `always`, `inbound` or `tagged`."


class VoiceCommands:
    def __init__(self, sessions: Sessions) -> None:
        self._sessions = sessions
        self.commands = (
            Command("voice", "Choose when I answer aloud", self._voice, bare="|".join(_MODES)),
        )

    async def _voice(self, call: Call) -> Outcome:
        own, wanted = call.agent.settings.voice, call.item.text.strip().lower()
        if not own.provider:
            raise Declined("No voice is set up. An owner can add `[voice]` to roost.toml.")
        if not wanted:
            mode = (await self._sessions.find(call.key))[1].voice or own.reply
            return Outcome(f"**{mode}**: {_MODES[mode]}.\n\n{_USAGE}")
        check_may_change(call)
        if (wanted := "always" if wanted == "on" else wanted) not in _MODES:
            raise Declined(f"I don't know that mode. {_USAGE}")
        changes: list[Change] = []
        for key in (call.key, *call.teammates):
            _, preferences = await self._sessions.find(key)
            changes.append(saving(key, preferences.model_copy(update={"voice": wanted})))
        return Outcome(f"**{wanted}** it is: {_MODES[wanted]}.", changes)
