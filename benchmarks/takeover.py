"""How long a process's turns and channels stand still. Run: python -m benchmarks.takeover

One process leads all three platforms and is in a turn on each. It gets the signal, and at that
moment somebody else writes on each. The times run until the answers are on the platform.
"""

import asyncio
import os
import random
import signal
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks.chaos.fleet import Fleet
from config.clock import Clock
from tests.fakes.clock import until
from tests.fakes.discord import FakeDiscord
from tests.fakes.model import FakeModel, echo
from tests.fakes.slack import FakeSlack
from tests.fakes.telegram import FakeTelegram
from tests.harness import GUEST, OWNER
from tests.redis_server import RedisServer

SIGNALS = (signal.SIGKILL,) * 3 + (signal.SIGSTOP, signal.SIGTERM)


async def measure(folder, number):
    async with (
        FakeTelegram() as telegram,
        FakeSlack(Clock()) as slack,
        FakeDiscord(Clock()) as discord,
        FakeModel() as model,
        RedisServer(folder / "redis") as redis,
        Fleet(folder, 2, forked=True) as fleet,
    ):
        others = f'{slack.config}{discord.config}[sessions]\ndm_scope = "per-channel-peer"'
        fleet.configure(telegram, model, f'{others}\n[store]\nurl = "{redis.url}"')
        people = {"telegram": (telegram, OWNER, GUEST)}
        people |= {each.name: (each, each.owner, each.guest) for each in (slack, discord)}
        (victim, standby), gate = fleet.members, model.gate()

        await victim.start()
        await until(lambda: slack.connected and discord.connected)
        model.script = lambda _: [gate, "too late"]
        for platform, owner, _ in people.values():
            platform.say(owner, "turn")
        await until(lambda: gate.waiting == len(people))
        await standby.start()
        await asyncio.sleep(2 + random.random())  # so that it falls anywhere between two renewals

        def is_answered(platform, user, text):
            if platform is telegram:
                return f"re: {text}" in telegram.texts(user)
            return any(each.text == f"re: {text}" for each in platform.seen(platform.dm(user)))

        async def wait_for(*question):
            await until(partial(is_answered, *question))
            return time.monotonic() - began

        model.script, began, waits = echo, time.monotonic(), {}
        victim.process.send_signal(number)
        for name, (platform, owner, guest) in people.items():
            platform.say(guest, "message")
            waits[f"{name} turn"] = wait_for(platform, owner, "turn")
            waits[f"{name} message"] = wait_for(platform, guest, "message")
        return dict(zip(waits, await asyncio.gather(*waits.values()), strict=True))


if __name__ == "__main__":
    for number in SIGNALS:
        with tempfile.TemporaryDirectory() as scratch:
            times = asyncio.run(measure(Path(scratch), number))
        shown = ", ".join(f"{name} {seconds:.1f} s" for name, seconds in times.items())
        print(f"{number.name} (load {os.getloadavg()[0]:.0f}): {shown}")
