"""Other chats' replies while Whisper hears a long recording. Run: python -m benchmarks.voice"""

import asyncio
import io
import statistics
import tempfile
import time
import wave
from pathlib import Path

import psutil

from channels.markdown.speech import spoken
from config.clock import HOUR
from config.paths import Home
from runtime.voice import sound, worker
from tests.fakes.clock import until
from tests.fakes.model import FakeModel
from tests.fakes.telegram import FakeTelegram
from tests.harness import OWNER, Command, write_config
from tests.speech_models import whisper_tiny

TEXT = spoken((Path(__file__).parents[1] / "docs" / "architecture.md").read_text())[:900].encode()
BYSTANDERS = range(2000, 4000)  # each writes once, so that no rate limit is measured


def ten_minutes():
    with wave.open(io.BytesIO(worker.piper(TEXT, "en_US-ljspeech-medium")[1])) as once:
        shape, frames = once.getparams(), once.readframes(once.getnframes())
    with wave.open(long := io.BytesIO(), "wb") as file:
        file.setparams(shape)
        file.writeframes(frames * (600 * shape.framerate // shape.nframes + 1))
    return sound.converted(long.getvalue(), "opus", HOUR)


async def measure(home, recording):
    async def reply_time():
        await asyncio.sleep(0.3)
        began, user = time.perf_counter(), next(bystanders)
        telegram.say(user, "hi")
        await until(lambda: telegram.texts(user), limit=120)
        return (time.perf_counter() - began) * 1000

    def show(name, times):
        print(f"{name}: median {statistics.median(times):.0f} ms, slowest {max(times):.0f} ms")

    async with FakeTelegram() as telegram, FakeModel() as model:
        toml = f'[voice.transcription]\nprovider = "local"\nmodel = "{whisper_tiny()}"'
        people = f"owners = [{OWNER}]\nallow_from = {list(BYSTANDERS)}"
        write_config(home, telegram, model, toml, people=people, provider="anthropic")
        model.script, command, bystanders = lambda _: "Done.", Command(home), iter(BYSTANDERS)
        try:
            gateway = psutil.Process((await command.serve()).pid)
            await reply_time()
            show("before", [await reply_time() for _ in range(30)])
            began, idle, times = time.perf_counter(), gateway.memory_info().rss, []
            telegram.voice(OWNER, recording.data, duration=round(recording.seconds))
            while not telegram.texts(OWNER):
                times.append(await reply_time())
            show(f"meanwhile, {len(times)} replies", times)
            assert telegram.texts(OWNER) == ["Done."], telegram.texts(OWNER)
            words = max(len(request.latest.split()) for request in model.requests)
            took, grown = time.perf_counter() - began, gateway.memory_info().rss - idle
            print(
                f"{recording.seconds:.0f} s became {words} words in {took:.0f} s, +{grown >> 20} MB"
            )
        finally:
            await command.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(measure(Home(Path(scratch) / "home"), ten_minutes()))
