"""What is known of a model without asking it: its limits and its prices."""

import re
from dataclasses import dataclass

import genai_prices
from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ModelInfo, Provider

from config.settings import Endpoint, Price
from runtime.messages import Usage
from runtime.models.base import Profile
from runtime.models.names import name_of

CLAUDE_WINDOW = 200_000  # some take more, but not on every account or at the same price
UNKNOWN_WINDOW = 32_768

_CLAUDE = re.compile(r"claude-(?:[a-z]+-)?(\d+)(?:[-.](\d{1,2})(?!\d))?")


def claude_version(name: str) -> tuple[int, int] | None:
    match = _CLAUDE.search(name.lower())
    return (int(match[1]), int(match[2] or 0)) if match else None


@dataclass(frozen=True)
class Entry:
    profile: Profile
    own_price: Price | None
    listed: tuple[Provider, ModelInfo] | None

    def priced(self, usage: Usage | None) -> Usage | None:
        return usage and usage.model_copy(update={"usd": self.cost(usage)})

    def cost(self, usage: Usage) -> float | None:
        if price := self.own_price:
            read = price.input if price.cache_read is None else price.cache_read
            write = price.input if price.cache_write is None else price.cache_write
            fresh = usage.input * price.input + usage.output * price.output
            return (fresh + usage.cache_read * read + usage.cache_write * write) / 1e6
        if self.listed is None:
            return None
        provider, model = self.listed
        tokens = genai_prices.Usage(
            input_tokens=usage.prompt,
            output_tokens=usage.output,
            cache_read_tokens=usage.cache_read,
            cache_write_tokens=usage.cache_write,
        )
        return float(model.calc_price(tokens, provider).total_price)


def look_up(endpoint: Endpoint, url: str | None) -> Entry:
    """Loads the price list that ships with genai-prices, so call it off the event loop."""
    listed = _listed(endpoint, url)
    version = claude_version(name_of(endpoint))
    if version or endpoint.provider != "openai":
        window = CLAUDE_WINDOW
    else:
        window = (listed and listed[1].context_window) or UNKNOWN_WINDOW
    window = endpoint.context_window or window
    if version:
        output = 32_000 if version >= (3, 7) else 8192 if version >= (3, 5) else 4096
    else:
        output = 16_384 if listed else 8192
    profile = Profile(window, endpoint.max_output or min(output, window // 4))
    return Entry(profile, endpoint.price, listed)


def _listed(endpoint: Endpoint, url: str | None) -> tuple[Provider, ModelInfo] | None:
    name = name_of(endpoint)
    sellers: list[tuple[str | None, str | None]] = [(None, url)] if url else []
    if endpoint.provider == "bedrock":
        sellers.append(("aws", None))
    # An unlisted server can offer a closed model only by passing requests on to its maker.
    # An open one it may run itself, at a price and with a window that no list knows.
    if "oss" not in name:
        sellers += [("anthropic", None), ("openai", None)]
    for seller, address in sellers:
        try:
            return get_snapshot().find_provider_model(name, None, seller, address)
        except LookupError:
            continue
    return None
