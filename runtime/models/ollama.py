"""Finds a running Ollama, the best chat model installed in it, and that model's true window."""

import asyncio
import ipaddress
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import urlsplit

import aiohttp

from config.errors import SetupError
from config.settings import ModelSettings
from runtime.messages import Json

PORT = 11434
SECONDS = 2  # for each question
MAX_MODELS = 32
DEFAULT_WINDOW = 4096  # what Ollama allots on most machines, whatever the model could take
_LEAST_WINDOW = 1024


async def find_ollama(environ: Mapping[str, str]) -> ModelSettings | None:
    url = ollama_url(environ.get("OLLAMA_HOST", ""))
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=SECONDS)) as session:
        names = list(_by_name(await _ask(session, f"{url}/api/tags")))[:MAX_MODELS]
        if not names:
            return None
        running, *cards = await asyncio.gather(
            _ask(session, f"{url}/api/ps"),
            *(_ask(session, f"{url}/api/show", {"model": name}) for name in names),
        )
    loaded = _by_name(running)
    chatty = {name: card for name, card in zip(names, cards, strict=True) if _chats(name, card)}
    if not chatty:
        return None

    def merit(name: str) -> tuple[bool, ...]:
        card = chatty[name]
        return (
            not card.get("remote_host"),
            "tools" in (card.get("capabilities") or ()),
            name in loaded,
        )

    name = max(chatty, key=merit)  # of equals the first, which is the latest installed
    window = _window(chatty[name], loaded.get(name, {}), environ)
    return ModelSettings(provider="openai", name=name, base_url=f"{url}/v1", context_window=window)


def ollama_url(host: str) -> str:
    """Read OLLAMA_HOST as Ollama does: the scheme, the host and the port are each optional."""
    host = host.strip().strip("\"'")
    with suppress(ValueError):
        host = f"[{ipaddress.IPv6Address(host)}]"
    try:
        parts = urlsplit(host if "://" in host else f"//{host}")
        port = parts.port or {"": PORT, "http": 80, "https": 443}[parts.scheme]
    except (KeyError, ValueError):
        raise SetupError(
            f"OLLAMA_HOST is not an address. Write it like 127.0.0.1:{PORT}, or unset it."
        ) from None
    name = parts.hostname or "127.0.0.1"
    name = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(name, name)  # where it listens, not is found
    name = f"[{name}]" if ":" in name else name
    return f"{parts.scheme or 'http'}://{name}:{port}{parts.path.rstrip('/')}"


async def _ask(session: aiohttp.ClientSession, url: str, body: Json | None = None) -> Json:
    """Empty when nothing is there, or something other than Ollama."""
    try:
        async with session.request("POST" if body else "GET", url, json=body) as response:
            answer = json.loads(await response.read()) if response.ok else {}
    except (aiohttp.ClientError, TimeoutError, ValueError):
        return {}
    return answer if isinstance(answer, dict) else {}


def _by_name(answer: Json) -> dict[str, Json]:
    models = answer.get("models")
    if not isinstance(models, list):
        return {}
    return {m["name"]: m for m in models if isinstance(m, dict) and isinstance(m.get("name"), str)}


def _chats(name: str, card: Json) -> bool:
    if capabilities := card.get("capabilities"):
        return "completion" in capabilities
    return not re.search(r"embed|minilm|bge-", name)  # an older Ollama does not say


def _window(card: Json, loaded: Json, environ: Mapping[str, str]) -> int:
    """Ollama silently cuts a prompt to the window that it has allotted, so guess low."""
    info = card.get("model_info") or {}
    trained = info.get(f"{info.get('general.architecture')}.context_length")
    if trained and card.get("remote_host"):  # its cloud allots all of it
        return max(int(trained), _LEAST_WINDOW)
    own = re.search(r"^num_ctx\s+(\d+)", card.get("parameters") or "", re.MULTILINE)
    claims = (loaded.get("context_length"), own and own[1], environ.get("OLLAMA_CONTEXT_LENGTH"))
    allotted = next((int(c) for c in map(str, claims) if c.isdecimal() and int(c)), DEFAULT_WINDOW)
    return max(min(allotted, trained or allotted), _LEAST_WINDOW)
