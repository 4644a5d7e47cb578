"""`roost channels add`."""

import sys
from typing import TYPE_CHECKING

import click

from config.errors import SetupError
from config.paths import Home

if TYPE_CHECKING:
    from pydantic import BaseModel


@click.group()
def channels() -> None:
    """Connect chat platforms."""


@channels.command()
@click.argument("name", metavar="PLATFORM")
def add(name: str) -> None:
    """Show how to make a bot on PLATFORM. In a terminal, also ask for its tokens and save them."""
    import asyncio

    from config import editing
    from config.names import suggest
    from gateway import plugins
    from gateway.cli.starting import read_settings, say

    home, name, installed = Home.from_environment(), name.lower(), plugins.channel_settings()
    if name not in installed:
        raise SetupError(f"No such channel is installed. {suggest(name, installed)}")
    if not (guide := plugins.channel_plugin(name).guide):
        raise SetupError(f"That channel has no guide. Give it a [channels.{name}] table yourself.")
    say(guide.steps + "\n")
    if guide.handout:
        click.echo(guide.handout())  # alone on standard output, so that it can be piped

    variables = {key: f"{name}_{key}".upper() for key in guide.secrets}
    if name in read_settings(home).channels:
        say(f"\n[channels.{name}] is in {home.config_file} already.")
    elif sys.stdin.isatty() and sys.stderr.isatty():
        given = {key: _ask(prompt) for key, prompt in guide.secrets.items()}
        _check(installed[name](), given)
        for key, value in given.items():
            editing.set_secret(home, variables[key], value)
        editing.set_values(
            home, {f"channels.{name}.{k}": f"${{{v}}}" for k, v in variables.items()}
        )
        say(f"Saved in {home.root}. Start Roost, and send the bot the code that it prints.")
    else:
        table = "".join(f'{key} = "${{{variable}}}"\n' for key, variable in variables.items())
        say(f"\nSet the variables in {home.env_file}, and add to {home.config_file}:\n")
        say(f"[channels.{name}]\n{table}")
    if last_step := guide.last_step:

        async def finish() -> str:
            return await last_step(settings)

        settings = read_settings(home).channels.get(name)
        click.echo(asyncio.run(finish()))


def _ask(prompt: str) -> str:
    return str(click.prompt(f"{prompt}; it stays hidden", hide_input=True, err=True)).strip()


def _check(model: type["BaseModel"], given: dict[str, str]) -> None:
    from pydantic import ValidationError

    try:
        model.model_validate(given)
    except ValidationError as error:
        raise SetupError(f"Nothing was saved. {error.errors()[0]['msg']}") from None
