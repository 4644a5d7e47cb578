"""What goes wrong in a soak. Each returns once what it broke works again."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from random import Random

from benchmarks.chaos.agent import Agent
from benchmarks.chaos.fleet import Member

KILLS = ("kill", "kill_in_a_turn", "kill_in_a_send", "kill_in_a_command", "kill_on_a_full_disk")
INSIDE = (*KILLS, "full_disk")
OUTSIDE = ("outage", "rate_limits", "lost_answers", "model_rate_limits")
_AIM_FOR = 60


@dataclass
class Mishaps:
    gateway: Member
    platforms: list
    agent: Agent
    disk: object
    ledger: Path
    random: Random
    longest: float

    async def kill(self):
        await self.gateway.end()
        await self._a_while(0.3)
        await self.gateway.start()

    async def kill_in_a_turn(self):
        await self._kill_at(self.agent.asked)

    async def kill_in_a_send(self):
        await self._kill_at(self.random.choice([p for p in self.platforms if p.settles]).posted)

    async def kill_in_a_command(self):
        size = self.ledger.stat().st_size
        with suppress(TimeoutError):
            async with asyncio.timeout(_AIM_FOR):
                while self.ledger.stat().st_size == size:
                    await asyncio.sleep(0.02)
        await self.kill()

    async def kill_on_a_full_disk(self):
        await self.disk.fill()
        await self._a_while()
        await self.gateway.end()
        self.disk.free()
        await self.gateway.start()

    async def full_disk(self):
        await self.disk.fill()
        await self._a_while()
        self.disk.free()

    async def outage(self):
        for platform in self.random.sample(self.platforms, 3):
            platform.outage()
            await self._a_while()
            platform.outage(down=False)

    async def rate_limits(self):
        self._spoil(429, 429, 429)

    async def lost_answers(self):
        self._spoil("cut", 502)

    async def model_rate_limits(self):
        self.agent.fails(429, times=10, retry_after=1)

    def _spoil(self, *ways):
        for platform in self.platforms:
            for how in ways:
                platform.spoil_next_send(how)

    async def _kill_at(self, event):
        event.clear()
        with suppress(TimeoutError):
            await asyncio.wait_for(event.wait(), _AIM_FOR)
        await self.kill()

    async def _a_while(self, share=1):
        await asyncio.sleep(self.longest * share * self.random.uniform(0.3, 1))
