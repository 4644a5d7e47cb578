"""`roost config`."""

import json
import re
import sys
from contextlib import suppress
from typing import Any

import click

from config.errors import SetupError
from config.paths import Home
from config.secrets import IN_AN_ADDRESS
from gateway.cli.common import input_lines, json_option

_HIDDEN = "(hidden)"


@click.group()
def config() -> None:
    """Work with roost.toml. A running gateway follows each change."""


@config.command()
@json_option
def check(as_json: bool) -> None:
    """Name every mistake in roost.toml, .env and each mcp.json."""
    from gateway.agents import agents_of
    from gateway.cli.starting import read_settings
    from runtime.mcp.definitions import definitions

    home = Home.from_environment()
    try:
        settings = read_settings(home)
        defined = (definitions(home, each.folder) for each in agents_of(settings, home).values())
        if mistakes := dict.fromkeys(line for each in defined for line in each.mistakes):
            raise SetupError("\n".join(mistakes))
    except SetupError as error:
        if not as_json:
            raise
        click.echo(json.dumps({"ok": False, "problems": str(error).splitlines()}))
        sys.exit(1)
    if as_json:
        click.echo(json.dumps({"ok": True, "problems": []}))
        return
    found = "is fine" if home.config_file.exists() else "does not exist, so the defaults apply"
    agents, channels = ", ".join(settings.agents), ", ".join(["terminal", *settings.channels])
    click.echo(f"{home.config_file} {found}. Agents: {agents}. Channels: {channels}.")


@config.command()
def schema() -> None:
    """Print a JSON Schema of roost.toml, for editors."""
    click.echo(json.dumps(_schema(), indent=2))


@config.command()
@click.argument("key", default="")
@json_option
def get(key: str, as_json: bool) -> None:
    """Print a setting like gateway.port, or a table, as it is written. Secrets are hidden."""
    import tomlkit

    from config.schema import described

    whole, keys = _schema(), _keys(key)
    if (value := _written(keys)) is None:
        forms = described(whole, keys)
        if not forms:
            raise SetupError(_no_such_key(whole, keys))
        if (value := next((form["default"] for form in forms if "default" in form), None)) is None:
            click.echo("null" if as_json else "It is not set.", err=not as_json)
            sys.exit(1)

    def hidden(part: Any, at: list[str]) -> Any:
        if isinstance(part, dict):
            return {name: hidden(each, [*at, name]) for name, each in part.items()}
        if isinstance(part, list):
            return [hidden(each, [*at, "0"]) for each in part]
        forms = described(whole, at)
        if (not forms or _is_secret(forms)) and not _is_reference(part):
            return _HIDDEN
        return re.sub(IN_AN_ADDRESS, _without_its_secret, part) if isinstance(part, str) else part

    value = hidden(value, keys)
    if as_json:
        click.echo(json.dumps(value, default=str))
    elif isinstance(value, dict):
        click.echo(tomlkit.dumps(value).rstrip())
    else:
        click.echo(value if isinstance(value, str) else tomlkit.item(value).as_string())


@config.command("set", context_settings={"ignore_unknown_options": True})
@click.argument("key")
@click.argument("value")
def set_value(key: str, value: str) -> None:
    """Change a setting, if the result is valid. A secret goes to .env; - reads it from input."""
    from config.editing import variable_for

    key, meant, is_secret = assignment(key, value)
    if is_secret:
        _edit(key, f"${{{variable_for(key)}}}", {variable_for(key): str(meant)})
    else:
        _edit(key, meant, {})


def assignment(key: str, value: str) -> tuple[str, object, bool]:
    """From what was typed: the dotted key, the value that is meant, and whether it is a secret."""
    from config.schema import described

    whole, keys = _schema(), _keys(key)
    if not (keys and (forms := described(whole, keys))):
        raise SetupError(_no_such_key(whole, keys))
    text = next(input_lines(), "").strip() if value == "-" else value
    if _is_secret(forms) and not text:
        raise SetupError(f"No secret was given. To remove it, run `roost config unset {key}`.")
    is_secret = _is_secret(forms) and not _is_reference(text)
    return ".".join(keys), text if is_secret else _as_meant(text, forms), is_secret


@config.command()
@click.argument("key")
def unset(key: str) -> None:
    """Remove a setting or a table, so that its default applies."""
    from config.schema import described

    if not (keys := _keys(key)):
        raise SetupError("Name a key, like gateway.port.")
    if _written(keys) is None and not described(whole := _schema(), keys):
        raise SetupError(_no_such_key(whole, keys))
    _edit(".".join(keys), None, {})


def _written(keys: list[str]) -> object:
    from config import editing, toml
    from config.environment import read_if_present

    file = Home.from_environment().config_file
    return editing.value_at(toml.parse(read_if_present(file), file), keys)


def _edit(key: str, value: object, secrets: dict[str, str]) -> None:
    import os

    from config import editing, loading
    from gateway import plugins

    home = Home.from_environment()

    if shadowed := secrets.keys() & os.environ.keys():
        raise SetupError(
            f"{min(shadowed)} is set in this shell, which would win over .env. Unset it first."
        )

    def check_draft(draft: str) -> None:
        try:
            loading.load(home, {**os.environ, **secrets}, plugins.channel_settings(), draft)
        except SetupError as error:
            raise SetupError(
                f"Nothing was changed, since the result has a mistake:\n{error}"
            ) from None

    editing.set_values(home, {key: value}, check_draft, secrets)
    click.echo(f"Saved in {home.env_file if secrets else home.config_file}.", err=True)


def _as_meant(text: str, forms: list[dict[str, Any]]) -> object:
    """As TOML where it reads as that and fits; otherwise it is a string, with no quotes needed."""
    import tomllib

    kinds = {form.get("type") for form in forms if "pattern" not in form}
    with suppress(ValueError, RecursionError):
        value = tomllib.loads(f"value = {text}")["value"] if "\n" not in text else text
        if isinstance(value, list | dict | str) or (
            isinstance(value, bool | int | float) and kinds & {"boolean", "integer", "number"}
        ):
            return value
    if "array" in kinds:
        words = filter(None, (word.strip() for word in text.strip("[]").split(",")))
        return [int(word) if re.fullmatch(r"-?[1-9][0-9]{0,18}", word) else word for word in words]
    return text


def _schema() -> dict[str, Any]:
    from config.schema import json_schema
    from gateway import plugins

    return json_schema(plugins.channel_settings())


def _keys(dotted: str) -> list[str]:
    return [key.strip() for key in dotted.split(".") if key.strip()]


def _no_such_key(whole: dict[str, Any], keys: list[str]) -> str:
    from config.names import suggest
    from config.schema import described

    known = next(n for n in reversed(range(len(keys) + 1)) if described(whole, keys[:n]))
    names = [name for form in described(whole, keys[:known]) for name in form.get("properties", ())]
    advice = suggest(keys[known], names) if names and known < len(keys) else "Set it as a whole."
    return f"There is no such setting. {advice}"


def _is_secret(forms: list[dict[str, Any]]) -> bool:
    return any(form.get("writeOnly") for form in forms)


def _without_its_secret(found: re.Match[str]) -> str:
    start, end = found.span(found.lastindex or 0)
    before, after = found.string[found.start() : start], found.string[end : found.end()]
    return found[0] if _is_reference(found.string[start:end]) else before + _HIDDEN + after


def _is_reference(value: object) -> bool:
    return isinstance(value, str) and re.fullmatch(r"\$\{\w+\}", value.strip()) is not None
