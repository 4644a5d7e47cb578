"""The time zone, web search and voice."""

import asyncio
import os
from datetime import datetime
from importlib import import_module
from typing import cast

from config.clock import MINUTE
from config.settings import SearchSettings, VoiceSettings
from config.values import zone_named
from gateway.cli.common import say
from gateway.doctor.platforms import sentence
from gateway.wizard.session import Secret, Session, Unusable, ask, choose, done, heading
from runtime.tools.base import ToolError
from runtime.voice import TERMS, Provider, VoiceError
from runtime.web import search

_SEARCH_KEY, _VOICE_KEY = "tools.web_search.api_key", "voice.api_key"
_VOICES = {"": "Not now", "elevenlabs": "ElevenLabs", "openai": "OpenAI"}
_VOICE_KEY_PAGES = {
    "elevenlabs": "https://elevenlabs.io/app/settings/api-keys",
    "openai": "https://platform.openai.com/api-keys",
}


def set_up_timezone(session: Session) -> None:
    heading("Time zone")
    given = session.flags.timezone
    usual = session.settings_despite("gateway.timezone").gateway.zone.key

    def attempt() -> None:
        asks = session.interactive and not given
        answer = ask("Yours, for reminders and schedules", usual) if asks else given or usual
        try:
            zone = zone_named(answer)
        except ValueError as error:
            raise Unusable(sentence(error)) from None
        session.save({"gateway.timezone": zone.key})
        done(f"{zone.key}, where it is {datetime.now(zone):%H:%M} now.")

    session.until_it_works(attempt, given=given)


def set_up_search(session: Session, *, afresh: bool) -> None:
    given = session.flags.search_key
    current = session.settings_despite(_SEARCH_KEY).tools.web_search
    is_set_up = current.api_key or current.provider != "brave"
    if not (given or afresh) and (is_set_up or not session.interactive):
        return
    heading("Web search (optional)")
    if not given:
        say("Agents can search with a Brave key, from https://brave.com/search/api/")

    known = current.api_key or os.environ.get("BRAVE_API_KEY")

    def attempt() -> None:
        nonlocal known
        offered, known = known, None  # once it has failed, Enter must lead out
        if offered or given:
            key = session.secret("Paste it", "BRAVE_API_KEY", given, current=current.api_key)
        else:
            key = session.secret("Paste it, or press Enter to skip", "")
        if not key:
            say("Skipped. `roost init search` adds it.")
            return
        change = session.flags.under("tools.web_search")
        if current.provider != "brave":
            stale = dict.fromkeys(("tools.web_search.provider", "tools.web_search.base_url"))
            change = stale | change
        change[_SEARCH_KEY] = Secret("BRAVE_API_KEY", key)
        asyncio.run(_try_searching(session.settings(change).tools.web_search, key))
        session.save(change)
        done("Search works.")

    session.until_it_works(attempt, given=given)


async def _try_searching(settings: SearchSettings, key: str) -> None:
    try:
        async with asyncio.timeout(MINUTE):
            await search.search(settings, key, "weather", 1)
    except (ToolError, TimeoutError) as error:
        raise Unusable(str(error) or "The search service does not answer.") from None


def set_up_voice(session: Session, *, afresh: bool) -> None:
    flags, current = session.flags, session.settings_despite(_VOICE_KEY).voice
    given = flags.voice or flags.voice_key
    if not (given or afresh) and (current.provider or not session.interactive):
        return
    heading("Voice notes (optional)")

    def attempt() -> None:
        provider = flags.voice or (current.provider if flags.voice_key else None)
        if not provider and session.interactive:
            say("To hear voice notes and answer aloud, Roost needs a key for a voice service.")
            provider = choose(_VOICES)
        if not provider or provider not in _VOICES:
            if given:
                raise Unusable("Say whose key that is, with --voice elevenlabs or --voice openai.")
            say("Skipped. `roost init voice` adds it.")
            return
        stays = provider == current.provider
        stale = () if stays else ("base_url", "api_key", "model", "price", "voice")
        dropped = {f"voice.{each}": None for each in stale}
        change = {"voice.provider": provider, **dropped, **flags.under("voice")}
        elsewhere = change.get("voice.base_url", current.base_url)
        variable = "VOICE_API_KEY" if elsewhere else f"{provider.upper()}_API_KEY"
        own = current.api_key if stays and elsewhere == current.base_url else None
        if session.interactive and not (flags.voice_key or elsewhere):
            say(f"You can make a key at {_VOICE_KEY_PAGES[provider]}")
        key = session.secret(
            "Paste the key", variable, flags.voice_key, current=own, saved=not elsewhere
        )
        if not key:
            raise Unusable(f"{_VOICES[provider]} needs a key.")
        change[_VOICE_KEY] = Secret(variable, key)
        asyncio.run(_try_speaking(session.settings(change).voice, key))
        session.save(change)
        done(f"{_VOICES[provider]} speaks.")

    session.until_it_works(attempt, given=given)


async def _try_speaking(settings: VoiceSettings, key: str) -> None:
    module = import_module(f"runtime.voice.{settings.provider}")
    service = cast(Provider, module.Service(settings.base_url, key))
    terms = TERMS[str(settings.provider)]
    voice, model = settings.voice or terms.voices[0], settings.model or terms.speaker
    try:
        async with asyncio.timeout(MINUTE):
            await service.speak("Hello.", voice, model, "mp3")
    except (VoiceError, TimeoutError) as error:
        raise Unusable(sentence(str(error) or "the voice service does not answer")) from None
    finally:
        await service.close()
