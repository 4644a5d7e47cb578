"""The Telegram fake in the contract tests' vocabulary, which the other two speak themselves."""

from tests.harness import GROUP, GUEST, OWNER


class TelegramStage:
    name, config, connected, settles = "telegram", "", True, False
    owner, guest, room = OWNER, GUEST, GROUP
    unacknowledged = frozenset()

    def __init__(self, telegram):
        self._telegram = telegram
        self.press = telegram.press
        self.cut = telegram.close_connections

    @property
    def refused(self):
        return [call for call in self._telegram.calls if call.status == 400]

    def dm(self, user):
        return user

    def seen(self, chat, thread=None):
        return [message for message in self._telegram.shown(chat) if message.topic == thread]

    def answers_to(self, asked):
        return self.seen(asked.chat, asked.topic)

    def say(self, user, text, *, files=None, **how):
        for name, data in (files or {}).items():
            if name == "voice":
                return self._telegram.voice(user, data, text, **how)
            return self._telegram.document(user, name, data, text, **how)
        return self._telegram.say(user, text, **how)

    def edit(self, message, text):
        self._telegram.offer(edited_message=message.update["message"] | {"text": text})

    def react(self, user, message):
        change = {"old_reaction": [], "new_reaction": [{"type": "emoji", "emoji": "👍"}], "date": 1}
        about = {"chat": {"id": user, "type": "private"}, "message_id": message.id}
        self._telegram.offer(message_reaction=change | about | {"user": {"id": user}})

    def command(self, user, name, text=""):
        self._telegram.say(user, f"/{name} {text}")

    def outage(self, down=True):
        self._telegram.fail("*", 502, times=None) if down else self._telegram.recover()

    def spoil_next_send(self, how):
        if how == "cut":
            self._telegram.lose_reply("sendMessage")
        else:
            self._telegram.fail("sendMessage", how, retry_after=2 if how == 429 else None)
