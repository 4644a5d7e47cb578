"""Memory while conversations grow and are compacted. Run: python -m benchmarks.plateau"""

import asyncio

from benchmarks.bench import CHAT_PAUSE, bench

CHATS, ROUNDS = 30, 480  # a conversation is compacted about every 110 turns


async def main():
    async with bench() as b:
        await b.start()
        people = b.some(CHATS)
        for done in range(1, ROUNDS + 1):
            await asyncio.gather(*map(b.turn, people), asyncio.sleep(CHAT_PAUSE))
            b.model.requests.clear()
            if done % 60 == 0:
                print(f"after {done * CHATS:,} turns: {b.megabytes:.0f} MB", flush=True)


if __name__ == "__main__":
    asyncio.run(main())
