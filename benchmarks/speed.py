"""What a turn, a burst and a start cost. Run: python -m benchmarks.speed"""

import asyncio
import statistics

from benchmarks.bench import bench


async def main():
    async with bench() as b:
        print(f"from the start to a reply: {await b.start():.1f} s")
        request = b.model.requests[0]
        print(f"the first prompt: {request.tokens:,} tokens, with {len(request.tools)} tools")
        times, cpu = await b.turns(b.some(1) * 30)
        median, p95 = statistics.median(times), statistics.quantiles(times, n=20)[-1]
        print(
            f"a turn: median {median * 1e3:.0f} ms, p95 {p95 * 1e3:.0f} ms, CPU {cpu * 1e3:.0f} ms"
        )
        before = b.cpu
        await asyncio.sleep(10)
        print(f"idle: {b.megabytes:.0f} MB, {(b.cpu - before) / 10:.1%} CPU")
        await first_words(b)
        for count in (100, 1_000):
            await burst(b, count)


async def first_words(b):
    """Telegram gets a preview only once a reply has proved slow. The API gets it at once."""
    gate, loop = b.model.gate(), asyncio.get_running_loop()
    b.model.script = lambda _: ["First", gate, " and last."]
    times = [await b.turn(person) for person in b.some(5)]
    async with b.api() as api:
        for _ in range(6):
            asked = {"model": "main", "messages": [{"role": "user", "content": "Hello"}]}
            began = loop.time()
            stream = await api.post("/v1/chat/completions", json=asked | {"stream": True})
            await stream.content.readuntil(b"First")
            times.append(loop.time() - began)
        gate.open()
    shown = [statistics.median(each) * 1e3 for each in (times[:5], times[6:])]
    print("the first streamed word: {:.0f} ms on Telegram, {:.0f} ms by the API".format(*shown))
    await asyncio.sleep(2)


async def burst(b, count):
    async def after_a_second(_):
        b.model.requests.clear()
        await asyncio.sleep(1)
        return "Fine."

    b.model.script, before = after_a_second, b.cpu
    times = await asyncio.gather(*map(b.turn, b.some(count)))
    print(
        f"{count:,} chats at once: the last reply {max(times):.1f} s, "
        f"CPU {b.cpu - before:.1f} s, then {b.megabytes:.0f} MB"
    )


if __name__ == "__main__":
    asyncio.run(main())
