"""What comes before a gateway starts: settings, and a model."""

import asyncio
import importlib
import os
import subprocess
import sys

import click

from config import editing, loading
from config.environment import read_env
from config.errors import SetupError
from config.paths import Home
from config.settings import Endpoint, ModelSettings, Settings
from gateway import plugins
from runtime.models.names import label_of

_KEY_VARIABLES = {"anthropic": "ANTHROPIC_API_KEY", "openai": "OPENAI_API_KEY"}
_MODEL_MENU = """\
Roost found no model to use. Which would you like?
  1  A small one on this machine: no key, no cost, a download of a few GB at most
  2  Claude, with an Anthropic API key
  3  GPT, with an OpenAI API key"""


def say(text: str) -> None:
    click.echo(text, err=True)


def read_settings(home: Home) -> Settings:
    settings = loading.load(home, os.environ, plugins.channel_settings())
    for name, value in read_env(home).items():  # the model SDKs read their own variables
        os.environ.setdefault(name, value)
    return settings


def settings_with_model(home: Home, *, may_ask: bool) -> Settings:
    """Settings in which every agent has a model, downloaded already if it is a local one."""
    settings = read_settings(home)
    home.create()
    needy = [agent for agent in settings.agents.values() if agent.runtime == "roost"]
    if settings.model is None and not all(agent.model for agent in needy):
        from runtime.models.discovery import discover

        if found := asyncio.run(discover(os.environ)):
            say(f"Using {label_of(found)}, which was found on this machine.")
        elif may_ask and sys.stdin.isatty() and sys.stderr.isatty():
            _ask_for_model(home)
            return settings_with_model(home, may_ask=False)
        else:
            say("No model is set up, so Roost will run a small one on this machine.")
        settings = settings.model_copy(update={"model": found or ModelSettings(provider="local")})

    used = filter(None, (agent.model or settings.model for agent in needy))
    endpoints: list[Endpoint] = [each for model in used for each in (model, *model.fallbacks)]
    for endpoint in {e.name: e for e in endpoints if e.provider == "local"}.values():
        _prepare_local(endpoint, home)
    return settings


def _ask_for_model(home: Home) -> None:
    say(_MODEL_MENU)
    number = click.prompt("Choose", type=click.IntRange(1, 3), default=1, err=True)
    provider = ("local", *_KEY_VARIABLES)[number - 1]
    values = {"model.provider": provider}
    if variable := _KEY_VARIABLES.get(provider):
        key = click.prompt("Paste the key (it stays hidden)", hide_input=True, err=True).strip()
        editing.set_secret(home, variable, key)
        os.environ[variable] = key
        values["model.api_key"] = f"${{{variable}}}"
    editing.set_values(home, values)
    say(f"Saved in {home.config_file}.")


def _prepare_local(endpoint: Endpoint, home: Home) -> None:
    from runtime.models import local

    uv = os.environ.get("ROOST_UV")  # set by `make run`, which owns this environment
    if uv and not local.installed():
        say("Installing llama.cpp …")
        install = [uv, "sync", "--quiet", "--locked", "--inexact", "--no-dev", "--extra", "local"]
        if subprocess.run(install, check=False).returncode:
            raise SetupError("Could not install the local model's packages; see the error above.")
        importlib.invalidate_caches()
    local.prepare(endpoint, home, say)
