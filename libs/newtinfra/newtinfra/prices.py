"""A route's price is its `price` setting, or else the list price from the genai-prices library."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING

from newtapi.tenants import Budget
from newtinfra.settings.agents import Agent
from newtinfra.settings.hosts import TRANSCRIPTION
from newtinfra.settings.routes import Price, Route
from newtinfra.settings.tables import Settings

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

# If a host bills a transcription by duration, newt counts an hour of audio as this many input tokens.
TOKENS_IN_AN_HOUR = 60_000

# These hosts have another name in the library.
_PROVIDERS = {
    "gemini": "google",
    "vertex": "google",
    "bedrock": "aws",
    "bedrock-mantle": "aws",
    "xai": "x-ai",
    "moonshot": "moonshotai",
}
# An unknown host may be a proxy, or the operator's own machine, where a model costs nothing. So at such a
# host we assume the maker's list price only for closed models, which nobody can run for themselves.
_CLOSED_MODELS = re.compile(r"claude-|gemini-|grok-|gpt-\d|o\d")


def price_of(route: Route, input_tokens: int = 0) -> Price | None:
    """Return the price now, for a prompt of this size. Some hosts charge more for all of a long prompt."""
    return route.price or list_price(route.host, route.model, input_tokens, route.protocol == TRANSCRIPTION)


def list_price(host: str, model: str, input_tokens: int = 0, hears: bool = False) -> Price | None:
    if (known := _look_up(host, model)) is None:
        return None
    from genai_prices.types import TieredPrices

    listed = known.get_prices(datetime.now(UTC))

    def rate(*names: str) -> float | None:
        found = next((each for name in names if (each := getattr(listed, name)) is not None), None)
        if isinstance(found, TieredPrices):
            found = [found.base, *(tier.price for tier in found.tiers if input_tokens > tier.start)][-1]
        return None if found is None else float(found)

    if hears and (hourly := rate("input_audio_hours", "audio_hours")) is not None:
        return Price(input=hourly * 1e6 / TOKENS_IN_AN_HOUR, output=0)
    fresh, output = rate(*["input_audio_mtok"] * hears, "input_mtok"), rate("output_mtok")
    if fresh is None or output is None:
        return None
    write = rate("cache_write_mtok")
    return Price(input=fresh, output=output, cached=rate("cache_read_mtok"), cache_write=write)


@cache
def _look_up(host: str, model: str) -> "ModelInfo | None":
    if host == "ollama" or (host == "compatible" and not _CLOSED_MODELS.match(model)):
        return None
    from genai_prices import Usage, calc_price  # The import takes 0.2 s and 12 MB.

    try:
        provider = None if host == "compatible" else _PROVIDERS.get(host, host)
        return calc_price(Usage(), model, provider_id=provider).model
    except LookupError:
        return None


def no_price(route: str) -> str:
    return (
        f"a budget in usd needs prices, and none is known for the route `{route}`: set routes.{route}.price"
    )


def budget_fault(settings: Settings, agent: Agent, budgets: Mapping[str, Budget | None]) -> str | None:
    """Return an error message for the first of these budgets that is invalid or lacks prices, if any is."""
    for key, budget in budgets.items():
        if budget and (budget.usd is None) == (budget.tokens is None):
            return f"{key}: give either `usd` or `tokens`"
        if budget and budget.usd is not None:
            # An app may choose any alias, so we refuse the budget only if every alias has a route without a
            # price. Otherwise a turn that gets such an alias is stopped when it runs.
            chains = [
                settings.models[alias].chain for alias in ([agent.model] if agent.model else settings.models)
            ]
            unpriced = [[name for name in chain if not price_of(settings.routes[name])] for chain in chains]
            if all(unpriced):
                return f"{key}: {no_price(unpriced[0][0])}"
            if agent.transcription and not price_of(settings.routes[agent.transcription]):
                return f"{key}: {no_price(agent.transcription)}"
    return None
