"""Speaking and transcribing for all agents: limits, retries, charges and formats."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from dataclasses import replace
from typing import TypeVar

from config.clock import HOUR, MINUTE, Clock, backoff
from config.paths import Home
from config.settings import TranscriptionSettings, VoiceService, VoiceSettings
from runtime.formats import sound_format
from runtime.messages import Usage
from runtime.models.base import ModelError
from runtime.models.link import load_module
from runtime.models.metering import Charge, Meter
from runtime.models.outgoing import CHARS_PER_TOKEN
from runtime.voice import (
    DAMAGED,
    TERMS,
    Format,
    Provider,
    Recording,
    TranscriberFailed,
    VoiceError,
    too_long,
)
from runtime.voice.local import Local
from runtime.voice.ogg import opus_seconds

T = TypeVar("T")

_TRIES, _LONGEST_WAIT = 4, 30
_REMOTE_TIME, _LOCAL_TIME = 5 * MINUTE, 2 * HOUR  # a model may have to be downloaded
_TOKENS_A_SECOND = 4
_USUAL_BYTES_A_SECOND = 16_000


class Voices:
    def __init__(self, home: Home, clock: Clock) -> None:
        self._clock, self._local = clock, Local(home.root)
        self._remote: dict[str, Provider] = {}
        self._loading = asyncio.Lock()

    async def speak(
        self, settings: VoiceSettings, text: str, wanted: Format, meter: Meter
    ) -> bytes:
        if not (settings.provider and settings.voice):
            raise VoiceError("no voice is set up", "Set `provider` under [voice]")
        terms, voice = TERMS[settings.provider], settings.voice
        model = settings.model or terms.speaker
        price = terms.speech_price if settings.price is None else settings.price
        usage = Usage(output=len(text) // CHARS_PER_TOKEN + 1, usd=len(text) * price / 1e6)
        return await self._call(
            settings, model, meter, usage, lambda each: each.speak(text, voice, model, wanted)
        )

    async def as_recording(self, data: bytes, wanted: Format, *, waveform: bool) -> Recording:
        """Without PyAV, what the provider has made is used if it is in the right format."""
        if not (ending := sound_format(data)):
            raise VoiceError("the voice service sent no sound", "Check `base_url` under [voice]")
        seconds = await asyncio.to_thread(opus_seconds, data)
        fits = ending == "mp3" if wanted == "mp3" else seconds is not None
        if fits and not (waveform and self._local.can_convert):
            return Recording(data, ending, seconds or 0)
        return await self._within(_REMOTE_TIME, self._local.convert(data, wanted, HOUR))

    async def transcribe(self, settings: TranscriptionSettings, data: bytes, meter: Meter) -> str:
        if not settings.provider:
            raise VoiceError("I have no transcriber", "Set `provider` under [voice]")
        terms, recording = TERMS[settings.provider], await self._checked(data, settings.longest)
        model = settings.model or terms.listener_at(settings.base_url)
        price = terms.listening_price if settings.price is None else settings.price
        seconds = recording.seconds
        usage = Usage(input=int(seconds * _TOKENS_A_SECOND) + 1, usd=seconds * price / HOUR)

        def ask(provider: Provider) -> Awaitable[str]:
            return provider.transcribe(recording, model, settings.language)

        try:
            text = await self._call(settings, model, meter, usage, ask)
        except VoiceError as error:
            raise TranscriberFailed(str(error), error.fix) from None
        if not (text := " ".join(text.encode(errors="replace").decode().split())):
            raise VoiceError("I heard no words in it")
        return text

    async def close(self) -> None:
        for provider in self._remote.values():
            await provider.close()

    async def _checked(self, data: bytes, longest: float) -> Recording:
        """Nothing is paid for before it is known to be sound, and how long it is."""
        if not (ending := sound_format(data, or_film=True)):
            raise VoiceError(DAMAGED if data else "it is empty")
        recording, seconds = Recording(data, ending), await asyncio.to_thread(opus_seconds, data)
        if seconds is None and self._local.can_convert:
            return await self._within(_REMOTE_TIME, self._local.convert(data, "opus", longest))
        if seconds == 0:
            raise VoiceError("it is empty")
        seconds = seconds or len(data) / _USUAL_BYTES_A_SECOND
        if seconds > longest:
            raise too_long(longest)
        return replace(recording, seconds=seconds)

    async def _call(
        self,
        service: VoiceService,
        model: str,
        meter: Meter,
        usage: Usage,
        ask: Callable[[Provider], Awaitable[T]],
    ) -> T:
        provider, is_local = await self._provider(service), service.provider == "local"
        label, waits = f"{service.provider}/{model}", backoff(1, 8)
        charging = meter.call(label, lambda: usage) if usage.usd else nullcontext(Charge())
        try:
            async with charging as charge:
                for tries_left in reversed(range(_TRIES)):
                    charge.usage = usage  # a call that is cancelled may be billed all the same
                    try:
                        limit = _LOCAL_TIME if is_local else _REMOTE_TIME
                        return await self._within(limit, ask(provider))
                    except VoiceError as error:
                        charge.usage, wait = None, error.retry_after
                        if wait is None or wait > _LONGEST_WAIT or not tries_left:
                            raise
                    await self._clock.sleep(wait or next(waits))
        except ModelError as error:
            raise VoiceError("a spending limit is reached", str(error).rstrip(".")) from None
        raise AssertionError("the last try returns or raises")

    async def _within(self, seconds: float, work: Awaitable[T]) -> T:
        try:
            async with self._clock.timeout(seconds):
                return await work
        except TimeoutError:
            raise VoiceError("that took too long") from None

    async def _provider(self, service: VoiceService) -> Provider:
        if service.provider == "local":
            return self._local
        key = service.api_key.get_secret_value() if service.api_key else None

        def load() -> Provider:
            module = load_module(f"runtime.voice.{service.provider}")
            built: Provider = module.Service(service.base_url, key)
            return built

        name = json.dumps([service.provider, service.base_url, key])
        async with self._loading:
            if name not in self._remote:
                self._remote[name] = await asyncio.to_thread(load)
        return self._remote[name]
