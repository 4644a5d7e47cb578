"""What the wizard's parts share: the answers given as flags, asking, and changes on trial."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import click

from config import editing, loading
from config.errors import SetupError
from config.paths import Home
from config.settings import Settings
from gateway import plugins
from gateway.cli.common import with_our_name

T = TypeVar("T")


class Unusable(SetupError):
    """An answer has been tried and does not work. Another one may."""


@dataclass(frozen=True)
class Flags:
    provider: str | None = None
    model: str | None = None
    base_url: str | None = None
    api_key: str | None = None
    channel: str | None = None
    tokens: Sequence[str] = ()
    owner: str | None = None
    timezone: str | None = None
    search_key: str | None = None
    voice: str | None = None
    voice_key: str | None = None
    settings: Mapping[str, object] = field(default_factory=dict)  # by dotted key

    def under(self, table: str) -> dict[str, object]:
        return {key: value for key, value in self.settings.items() if key.startswith(f"{table}.")}


@dataclass
class Change:
    values: dict[str, object] = field(default_factory=dict)  # by dotted key; None removes one
    secrets: dict[str, str] = field(default_factory=dict)  # by variable

    def add_secret(self, key: str, variable: str, value: str) -> None:
        self.values[key], self.secrets[variable] = f"${{{variable}}}", value


@dataclass
class Session:
    home: Home
    flags: Flags = field(default_factory=Flags)
    interactive: bool = True
    exported: Mapping[str, str] = field(default_factory=lambda: dict(os.environ))

    def settings(self, change: Change | None = None) -> Settings:
        """As they are, or as they would be."""
        change = change or Change()
        draft = editing.drafted(self.home, change.values)
        variables = {**os.environ, **change.secrets}
        return loading.load(self.home, variables, plugins.channel_settings(), draft)

    def settings_if_sound(self) -> Settings:
        """A part may be run to supply the very key for lack of which the config does not load."""
        try:
            return self.settings()
        except SetupError:
            return Settings()

    def save(self, change: Change) -> None:
        if change.values:
            editing.set_values(self.home, change.values, secrets=change.secrets)
        for variable, value in change.secrets.items():
            os.environ[variable] = value
            if self.exported.get(variable, value).strip() != value:
                say(f"  Your shell exports another {variable}, which wins over this one. Unset it.")

    def secret(
        self, prompt: str, variable: str, given: str | None = None, *, saved: bool = True
    ) -> str:
        """From a flag, the person, the environment or what is `saved`. It may be empty."""
        known = (os.environ if saved else self.exported).get(variable, "")
        if given is None and self.interactive:
            hint = f"; Enter keeps {variable}" if known else ""
            given = ask(f"{prompt} (it stays hidden{hint})", hidden=True) or known
        value = (known if given is None else given).strip().strip("\"'“”‘’")
        if not (value.isascii() and value.isprintable()) or " " in value.removeprefix("Bot "):
            raise Unusable("That has a space or a stray character in it. Copy it again.")
        return value

    def until_it_works(self, attempt: Callable[[], T], *, given: object = False) -> T:
        """What is `given` as a flag gets one try."""
        while True:
            try:
                return attempt()
            except Unusable as error:
                self.report(error, given=given)

    def report(self, error: Unusable, *, given: object = False) -> None:
        """Raises, unless the person can be asked again."""
        if given or not self.interactive:
            raise SetupError(f"{error} This step was not saved.") from None
        say(f"{click.style('✗', fg='red')} {error}")


def say(text: str) -> None:
    click.echo(with_our_name(text), err=True)


def heading(text: str) -> None:
    say("\n" + click.style(text, bold=True))


def done(text: str) -> None:
    say(f"{click.style('✓', fg='green')} {text}")


def warn(text: str) -> None:
    say(f"{click.style('!', fg='yellow')} {text}")


def ask(prompt: str, default: str = "", *, hidden: bool = False) -> str:
    answer = click.prompt(prompt, default, hidden, show_default=bool(default), err=True)
    return str(answer).strip()


def choose(options: Mapping[T, str]) -> T:
    """The first is the default."""
    for number, label in enumerate(options.values(), 1):
        say(f"  {number}  {label}")
    chosen: int = click.prompt("Choose", 1, type=click.IntRange(1, len(options)), err=True)
    return list(options)[chosen - 1]
