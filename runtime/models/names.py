"""What an endpoint is called and where it is, known without loading anything."""

import ipaddress
from urllib.parse import urlsplit

from config.settings import Endpoint, Provider

_DEFAULT_NAMES: dict[Provider, str] = {
    "anthropic": "claude-opus-4-6",
    "bedrock": "us.anthropic.claude-opus-4-6-v1",
    "openai": "gpt-6-sol",
    "local": "default",  # which model that is depends on what can be downloaded
}


def name_of(endpoint: Endpoint) -> str:
    if endpoint.name:
        return endpoint.name
    name = _DEFAULT_NAMES[endpoint.provider]
    if endpoint.provider == "bedrock" and (endpoint.region or "").startswith("eu-"):
        return name.replace("us.", "eu.", 1)  # an inference profile serves one geography
    return name


def label_of(endpoint: Endpoint) -> str:
    return f"{endpoint.provider}/{name_of(endpoint)}"


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def is_self_hosted(endpoint: Endpoint) -> bool:
    """Whether the model seems to run on this machine or its network, and so may be very slow."""
    if endpoint.provider != "openai" or not endpoint.base_url:
        return endpoint.provider == "local"
    host = urlsplit(endpoint.base_url).hostname or ""
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return "." not in host or host.endswith((".local", ".lan", ".internal"))
