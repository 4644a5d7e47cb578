"""What can go wrong. Each fault returns once what it broke is running again."""

import asyncio
import signal
from dataclasses import dataclass
from random import Random

from benchmarks.chaos.fleet import Fleet
from tests.redis_server import RedisServer


@dataclass
class Faults:
    fleet: Fleet
    redis: RedisServer
    lease: float
    random: Random

    async def kill(self):
        victim = await self._victim()
        await victim.end()
        await self._leases(0, 1.5)
        await victim.start()

    async def freeze(self):
        victim = await self._victim()
        victim.process.suspend()
        await self._leases(1.3, 2)
        victim.process.resume()

    async def roll(self):
        for member in self.fleet.members:
            await member.end(signal.SIGTERM)
            await member.start()

    async def redis_restart(self):
        self.redis.kill()
        await self._leases(0.2, 1.5)
        await self.redis.start()

    async def redis_freeze(self):
        self.redis.process.send_signal(signal.SIGSTOP)
        await self._leases(1, 1.5)
        self.redis.process.send_signal(signal.SIGCONT)

    async def _victim(self):
        """Mostly the one that receives and sends, since it has the most to lose."""
        anyone, is_aimed = self.random.choice(self.fleet.members), self.random.random() < 0.6
        return await self.fleet.leader("telegram") if is_aimed else anyone

    async def _leases(self, least, most):
        await asyncio.sleep(self.lease * self.random.uniform(least, most))


NAMES = [name for name, each in vars(Faults).items() if callable(each) and name[0] != "_"]
