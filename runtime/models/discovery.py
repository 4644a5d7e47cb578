"""Finds a model for a start with no [model] table. Imports no SDK."""

import asyncio
from collections.abc import Mapping

from pydantic import ValidationError

from config.errors import SetupError
from config.settings import ModelSettings, Provider
from runtime.models.access import VARIABLES, aws_region
from runtime.models.ollama import find_ollama

_AWS_IDENTITIES = (
    "AWS_PROFILE",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
)


async def discover(environ: Mapping[str, str]) -> ModelSettings | None:
    """The first of Anthropic, Bedrock, OpenAI and Ollama that is set up here."""
    environ = {name: value.strip() for name, value in environ.items() if value.strip()}
    return (
        _from_variables("anthropic", environ)
        or await asyncio.to_thread(_bedrock, environ)
        or _from_variables("openai", environ)
        or await find_ollama(environ)
    )


def _key(provider: Provider, environ: Mapping[str, str]) -> str | None:
    return next((environ[name] for name in VARIABLES[provider].keys if name in environ), None)


def _from_variables(provider: Provider, environ: Mapping[str, str]) -> ModelSettings | None:
    if _key(provider, environ) or VARIABLES[provider].url in environ:
        return _settings(provider, environ)
    return None


def _settings(
    provider: Provider, environ: Mapping[str, str], region: str | None = None
) -> ModelSettings:
    variable = VARIABLES[provider].url
    found = {"api_key": _key(provider, environ), "base_url": environ.get(variable)}
    try:
        return ModelSettings.model_validate({"provider": provider, "region": region, **found})
    except ValidationError:
        raise SetupError(
            f"{variable} is not an address. Start it with http:// or https://, or unset it."
        ) from None


def _bedrock(environ: Mapping[str, str]) -> ModelSettings | None:
    """Goes by variables alone: an ~/.aws folder or a cloud machine is no wish to use Bedrock."""
    has_token = _key("bedrock", environ) is not None
    has_keys = {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"} <= environ.keys()
    if not (has_token or has_keys or environ.keys() & _AWS_IDENTITIES):
        return None
    region = aws_region(environ)
    if region or has_token:
        return _settings("bedrock", environ, region or "us-east-1")
    return None
