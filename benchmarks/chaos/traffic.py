"""The people's side and the model's side of a run, and their record of it."""

import asyncio
import itertools
import re
import time
from random import Random

from benchmarks.chaos.checker import TICK, Chat
from tests.fakes.model import Gate
from tests.fakes.telegram import FakeTelegram
from tests.harness import OWNER

_JOB_SHARE, _SLOW_SHARE, _BURST_SHARE = 0.04, 0.1, 0.2
_TICK_EVERY, ONE_WAY = 3, 0.08


class Pause(Gate):
    def __init__(self, seconds):
        super().__init__()
        self._seconds = seconds

    async def hold(self):
        await asyncio.sleep(self._seconds)


class DistantTelegram(FakeTelegram):
    """Sends and edits take time on the way there and back, so that faults fall into them."""

    async def _carry_out(self, call):
        way = ONE_WAY * call.method.endswith(("Message", "MessageText"))
        await asyncio.sleep(way)
        result = await super()._carry_out(call)
        await asyncio.sleep(way)
        return result


class Traffic:
    def __init__(self, telegram, model, sessions, seed):
        self.users = list(range(2000, 2000 + sessions))
        self.histories = []
        self._chats = {user: Chat() for user in (OWNER, *self.users)}
        self._telegram, self._model, self._seed = telegram, model, seed
        self._ticking_since = 0
        model.script = self._answer

    async def send(self, messages, rate):
        random, began, jobs = Random(self._seed), time.monotonic(), itertools.count(1)
        self._ticking_since, user = time.time(), self.users[0]
        self._telegram.say(OWNER, f"/jobs add name=a0 every={_TICK_EVERY}s text={TICK}")
        for number in range(messages):
            await asyncio.sleep(began + number / rate - time.monotonic())
            user = user if random.random() < _BURST_SHARE else random.choice(self.users)
            self._chats[user].said.append(name := f"m{number}")
            self._telegram.say(user, name)
            if random.random() < _JOB_SHARE:
                self._add_job(random.choice(self.users), next(jobs), random)

    @property
    def taken(self):
        """How many of the messages Telegram has been told are stored."""
        waiting = sum(u["message"]["text"].startswith("m") for u in self._telegram.pending)
        return sum(len(chat.said) for chat in self._chats.values()) - waiting

    def chats(self):
        for user, chat in self._chats.items():
            chat.shown = self._telegram.texts(user)
        ticking = self._chats[OWNER]
        ticking.shown = [text for text in ticking.shown if "a0" not in text]
        ticking.ticks_due = int((time.time() - self._ticking_since) / _TICK_EVERY)
        return list(self._chats.values())

    def _add_job(self, user, number, random):
        self._chats[user].jobs.append(name := f"j{number}")
        work, seconds = (
            random.choice([f"text=re {name} done", f"prompt={name}"]),
            random.randint(1, 5),
        )
        self._telegram.say(user, f"/jobs add name=a{number} at={seconds}s {work}")

    def _answer(self, request):
        self._model.requests.clear()  # a long run would fill the memory
        said = (
            block.get("text", "")
            for role, blocks in request.turns
            if role == "user"
            for block in blocks
        )
        self.histories.append(re.findall(r"\bm\d+\b", "\n".join(said)))
        names = re.findall(r"\bm\d+\b", request.latest) or re.findall(r"\bj\d+\b", request.latest)
        random = Random(f"{self._seed} {names}")
        seconds = random.uniform(1, 3) if random.random() < _SLOW_SHARE else random.uniform(0, 0.3)
        return f"re {' '.join(names)}", Pause(seconds), " done"  # the slow ones get previews
