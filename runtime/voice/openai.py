"""Any server that speaks OpenAI's audio API."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import openai

from runtime.voice import Format, Recording, VoiceError
from runtime.voice.faults import refusal, unreachable


class Service:
    def __init__(self, base_url: str | None, key: str | None) -> None:
        if not (key := key or ("none" if base_url else os.environ.get("OPENAI_API_KEY"))):
            raise VoiceError("the voice service has no key", "Set `api_key` under [voice]")
        url = base_url or "https://api.openai.com/v1"
        self._client = openai.AsyncOpenAI(base_url=url, api_key=key, max_retries=0, timeout=None)
        self._speech = self._client.audio.speech
        self._listening = self._client.audio.transcriptions

    async def speak(self, text: str, voice: str, model: str, wanted: Format) -> bytes:
        with _explained():
            spoken = await self._speech.create(
                input=text, model=model, voice=voice, response_format=wanted
            )
        return spoken.content

    async def transcribe(self, recording: Recording, model: str, language: str | None) -> str:
        file = f"recording.{recording.ending}", recording.data
        takes_a_list = model.startswith("gpt-transcribe")
        with _explained():
            heard = await self._listening.create(
                file=file,
                model=model,
                language=language if language and not takes_a_list else openai.omit,
                languages=[language] if language and takes_a_list else openai.omit,
            )
        if not isinstance(text := getattr(heard, "text", None), str):
            raise refusal(200, "", None)
        return text

    async def close(self) -> None:
        await self._client.close()


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except openai.APIStatusError as error:
        raise refusal(error.status_code, error.body, error.response.headers) from None
    except (openai.APIError, ValueError):
        raise unreachable() from None
