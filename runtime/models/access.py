"""Where an endpoint's requests go, and which of the environment's secrets may go with them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from config.settings import Endpoint, Provider


@dataclass(frozen=True)
class Variables:
    """What a provider's SDK reads from the environment."""

    keys: tuple[str, ...]
    url: str
    headers: str
    own_origins: str  # a pattern


VARIABLES: dict[Provider, Variables] = {
    "anthropic": Variables(
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        "ANTHROPIC_BASE_URL",
        "ANTHROPIC_CUSTOM_HEADERS",
        r"https://api\.anthropic\.com",
    ),
    "bedrock": Variables(
        ("AWS_BEARER_TOKEN_BEDROCK",),
        "ANTHROPIC_BEDROCK_BASE_URL",
        "ANTHROPIC_CUSTOM_HEADERS",
        r"https://([\w-]+\.)?bedrock-runtime(-fips)?"
        r"\.[a-z]{2}(-[a-z]+)+-\d\.(vpce\.)?amazonaws\.com",
    ),
    "openai": Variables(
        ("OPENAI_API_KEY",),
        "OPENAI_BASE_URL",
        "OPENAI_CUSTOM_HEADERS",
        r"https://(\w+\.)?api\.openai\.com",
    ),
}


@dataclass(frozen=True)
class Access:
    url: str | None  # None: the provider's own
    key: str | None = field(repr=False)
    official: bool  # the server is the provider's own
    withheld: tuple[str, ...]  # headers that the SDK takes from the environment for another server


def access_to(endpoint: Endpoint, environ: Mapping[str, str]) -> Access:
    """The environment's secrets go only to the provider, or to the server that it names."""
    variables = VARIABLES[endpoint.provider]
    usual_url = environ.get(variables.url, "").strip().rstrip("/")
    url = endpoint.base_url or usual_url or None
    official = url is None or bool(re.fullmatch(variables.own_origins, _origin(url)))
    keys = [endpoint.api_key.get_secret_value()] if endpoint.api_key else []
    withheld: list[str] = []
    if official or _origin(url or "") == _origin(usual_url):
        keys += [environ.get(name, "") for name in variables.keys]
    else:
        lines = environ.get(variables.headers, "").splitlines()
        withheld = [line.partition(":")[0].strip() for line in lines if ":" in line]
        withheld += ["OpenAI-Organization", "OpenAI-Project"]
    key = next((key.strip() for key in keys if key.strip()), None)
    return Access(url, key, official, tuple(withheld))


def aws_region(environ: Mapping[str, str]) -> str | None:
    """Blocks."""
    if region := environ.get("AWS_REGION") or environ.get("AWS_DEFAULT_REGION"):
        return region
    from botocore.exceptions import BotoCoreError
    from botocore.session import Session

    session = Session(profile=environ.get("AWS_PROFILE"))
    session.set_config_variable("config_file", environ.get("AWS_CONFIG_FILE", "~/.aws/config"))
    try:
        return session.get_scoped_config().get("region") or None
    except BotoCoreError:  # a profile that is missing or does not parse has no region
        return None


def _origin(url: str) -> str:
    parts = urlsplit(url.lower())
    return f"{parts.scheme}://{parts.netloc}"
