"""Speech from text, and text from speech."""

from dataclasses import dataclass
from typing import Literal, Protocol

Format = Literal["opus", "mp3"]


class VoiceError(Exception):
    """The message is for anyone, and completes "…, because". The `fix` is for an owner."""

    def __init__(self, reason: str, fix: str = "", *, retry_after: float | None = None) -> None:
        super().__init__(reason)
        self.fix = fix
        self.retry_after = retry_after  # None if trying again cannot help


class VoiceUnavailable(VoiceError):
    """The account cannot use the voice that was asked for."""


class TranscriberFailed(VoiceError):
    """The recording itself has passed its checks."""


@dataclass(frozen=True)
class Recording:
    data: bytes
    ending: str  # like "ogg"
    seconds: float = 0  # where known
    waveform: str = ""  # base64, a byte for each level


@dataclass(frozen=True)
class Terms:
    """What differs between providers, apart from the calls."""

    voices: tuple[str, ...]  # for agents that name none, in turn
    speaker: str
    listener: str
    max_part: int  # characters in one call
    speech_price: float  # dollars for a million characters
    listening_price: float  # dollars for an hour
    listener_elsewhere: str = ""  # the name that compatible servers know

    def listener_at(self, base_url: str | None) -> str:
        is_elsewhere = base_url and "//api.openai.com" not in base_url
        return (is_elsewhere and self.listener_elsewhere) or self.listener


class Provider(Protocol):
    async def speak(self, text: str, voice: str, model: str, wanted: Format) -> bytes:
        """Some servers answer in another format than the one that is wanted."""

    async def transcribe(self, recording: Recording, model: str, language: str | None) -> str: ...

    async def close(self) -> None: ...


TERMS = {
    "elevenlabs": Terms(
        voices=(
            "JBFqnCBsd6RMkjVDRZzb",
            "EXAVITQu4vr4xnSDxMaL",
            "nPczCjzI2devNBz1zQrb",
            "Xb7hH8MSUJpSbSDYk0k2",
        ),
        speaker="eleven_multilingual_v2",
        listener="scribe_v2",
        max_part=2_500,
        speech_price=100,
        listening_price=0.4,
    ),
    "openai": Terms(
        voices=("alloy", "nova", "onyx", "shimmer", "echo", "fable"),
        speaker="gpt-4o-mini-tts",
        listener="gpt-transcribe",
        listener_elsewhere="whisper-1",
        max_part=1_500,
        speech_price=15,
        listening_price=0.36,
    ),
    "local": Terms(
        voices=("en_US-ljspeech-medium", "en_US-john-medium", "en_GB-cori-high"),
        speaker="piper",
        listener="small",
        max_part=1_500,
        speech_price=0,
        listening_price=0,
    ),
}

CUT_OFF = "it is cut off before its end"
DAMAGED = "it is damaged, or is no recording"


def too_long(limit: float) -> VoiceError:
    span = f"{limit / 60:g} minutes" if limit >= 120 else f"{limit:g} seconds"
    return VoiceError(f"it is longer than the limit of {span}", "See voice.transcription.longest")
