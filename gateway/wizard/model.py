"""Chooses a model, and saves it once it has replied."""

import asyncio
import os
from typing import cast
from urllib.parse import urlsplit

import click
from pydantic import SecretStr, ValidationError

from config.clock import Clock
from config.errors import SetupError
from config.settings import Endpoint, ModelSettings, Provider
from gateway.cli.common import say
from gateway.cli.starting import prepare_local
from gateway.wizard.session import Change, Secret, Session, Unusable, ask, choose, done, heading
from runtime.models.access import VARIABLES
from runtime.models.base import ModelError
from runtime.models.discovery import discover
from runtime.models.names import label_of
from runtime.models.trial import try_model

_MENU = {
    "local": "A small one on this machine: no key, no cost, a download of a few GB at most",
    "anthropic": "Claude, with an Anthropic API key",
    "openai": "GPT, with an OpenAI API key",
    "other": "One on another server with OpenAI's API, such as OpenRouter, LM Studio or vLLM",
    "bedrock": "Claude on Amazon Bedrock",
}
_KEY_PAGES = {
    "anthropic": "https://console.anthropic.com/settings/keys",
    "openai": "https://platform.openai.com/api-keys",
}
_KEY_PROMPTS = {
    "other": "Paste the key, if it needs one",
    "bedrock": "Paste a Bedrock API key, unless you are signed in to AWS here",
}
_KEY = "model.api_key"
_OTHER_SERVERS_KEY = "MODEL_API_KEY"  # under a provider's own name, its SDK would send it there


def set_up(session: Session, *, afresh: bool) -> None:
    heading("Model")
    flags, current = session.flags, session.settings_despite(_KEY).model
    if flags.name_a_model:
        session.until_it_works(lambda: _adopt(session, _from_flags(session, current)), given=True)
        return
    known = current or asyncio.run(discover(os.environ))
    if known and not (afresh and current and session.interactive):
        question = f"Keep {_called(known)}?" if current else f"Found {label_of(known)}. Use it?"
        if not session.interactive or click.confirm(question, default=True, err=True):
            try:
                _adopt(session, {} if current else _keeping(known))
                return
            except Unusable as error:
                session.report(error)
    if not session.interactive:
        raise Unusable(
            "No model was found. Give --provider and --api-key, or --provider local, "
            "or run `roost init` in a terminal."
        )
    say("Which model would you like?")
    ask_for_model(session, current)


def _called(model: ModelSettings) -> str:
    return "the local model" if model.provider == "local" and not model.name else label_of(model)


def ask_for_model(session: Session, current: ModelSettings | None = None) -> None:
    session.until_it_works(lambda: _adopt(session, _from_answers(session, current)))


def _from_answers(session: Session, current: ModelSettings | None) -> Change:
    choice = choose(_MENU)
    provider = cast(Provider, "openai" if choice == "other" else choice)
    if provider == "local":
        return _moving(current, provider, None, None)
    url = current.base_url if current and current.provider == choice != "openai" else None
    name = None
    if choice == "other":
        url = _address(ask("Its address, like http://127.0.0.1:1234/v1"))
        if not (name := ask("The model's name there")):
            raise Unusable("That server needs to be told a model's name.")
    elif elsewhere := url or _exported_address(provider):
        setting = "`base_url` under [model]" if url else VARIABLES[provider].url
        say(f"The key will go to {urlsplit(elsewhere).hostname}, as {setting} says.")
    elif choice in _KEY_PAGES:
        say(f"You can make a key at {_KEY_PAGES[choice]}")
    change = _moving(current, provider, url, name)
    if provider == "bedrock":
        usual = (current and current.region) or _exported_region() or "us-east-1"
        change["model.region"] = ask("The AWS region", usual)
    variable, own = _variable(provider, url), _key_that_stays(current, change)
    prompt = _KEY_PROMPTS.get(choice, "Paste the key")
    if key := session.secret(prompt, variable, current=own, saved=not url):
        change[_KEY] = Secret(variable, key)
    elif choice in _KEY_PAGES and not url:
        raise Unusable("No key came. Paste it, then press Enter.")
    return change


def _from_flags(session: Session, current: ModelSettings | None) -> Change:
    flags = session.flags
    usual = current.provider if current else "openai" if flags.base_url else "anthropic"
    provider = cast(Provider, flags.provider or usual)
    url = current.base_url if current and current.provider == provider else None
    url = _address(flags.base_url) if flags.base_url else url
    change = _moving(current, provider, url, flags.model)
    if provider != "local" and (flags.api_key or not _key_that_stays(current, change)):
        variable = _variable(provider, url)
        known = (session.exported if url else os.environ).get(variable, "")
        if key := session.secret("", variable, flags.api_key or known):
            change[_KEY] = Secret(variable, key)
    return change


def _key_that_stays(current: ModelSettings | None, change: Change) -> SecretStr | None:
    return current.api_key if current and _KEY not in change else None


def _moving(
    current: ModelSettings | None, provider: Provider, url: str | None, name: str | None
) -> Change:
    """What was set for another server or model is dropped: a key above all."""
    stale: tuple[str, ...] = ()
    if current and (current.provider, current.base_url) != (provider, url):
        stale = tuple(Endpoint.model_fields)
    elif current and name not in (None, current.name):
        stale = "context_window", "max_output", "price", "images"
    chosen = {"provider": provider, "base_url": url, "name": name}
    values = dict.fromkeys(stale) | {key: value for key, value in chosen.items() if value}
    return {f"model.{key}": value for key, value in values.items()}


def _keeping(found: ModelSettings) -> Change:
    """A service does not get the shell's variables, so what they say is written down."""
    keys = {"provider", "name", "base_url", "region", "context_window"}
    told = found.model_dump(include=keys, exclude_none=True)
    change = {f"model.{key}": value for key, value in told.items()}
    if found.api_key:
        key, names = found.api_key.get_secret_value(), VARIABLES[found.provider].keys
        variable = next(name for name in names if os.environ.get(name, "").strip() == key)
        change[_KEY] = Secret(variable, key)
    return change


def _variable(provider: Provider, url: str | None) -> str:
    return _OTHER_SERVERS_KEY if url else VARIABLES[provider].keys[0]


def _address(text: str) -> str | None:
    try:
        return Endpoint(base_url=text).base_url
    except ValidationError:
        raise Unusable("That is not an address. Begin it with http:// or https://.") from None


def _exported_address(provider: Provider) -> str | None:
    url = os.environ.get(VARIABLES[provider].url, "").strip() if provider in VARIABLES else ""
    return _address(url) if url else None


def _exported_region() -> str | None:
    return os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")


def _adopt(session: Session, change: Change) -> None:
    change |= session.flags.under("model")
    model = session.settings(change).model
    assert model
    # A service would go elsewhere, without what this shell says.
    if not (url := model.base_url) and (url := _exported_address(model.provider)):
        change["model.base_url"] = url
    if model.provider == "bedrock" and not model.region and (region := _exported_region()):
        change["model.region"] = region
    if url and isinstance(key := change.get(_KEY), Secret):
        change[_KEY] = Secret(_OTHER_SERVERS_KEY, key.value)
    reply = _reply_of(session.settings(change).model or model, session)
    session.save(change)
    if reply:
        done(f"It replied: {reply}")


def _reply_of(model: ModelSettings, session: Session) -> str | None:
    try:
        if model.provider == "local":
            session.home.create()
            prepare_local(model, session.home)
        say(f"Asking {_called(model)} to say hello …")
        return asyncio.run(try_model(model, session.home, Clock()))
    except SetupError as error:
        raise Unusable(str(error)) from None
    except ModelError as error:
        # Its advice on a key names settings, and here the person has only just pasted it.
        problem = str(error).partition(": check `api_key`")[0].rstrip(".") + "."
        if error.fault != "unavailable":
            raise Unusable(problem) from None
        session.out_of_reach(problem)
        return None
