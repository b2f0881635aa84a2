"""What a call cost."""

from functools import cache
from math import isclose
from typing import Any

from msgspec import Struct

from evaltap.core.memory import without_collection
from evaltap.core.trace import Reply
from evaltap.core.urls import is_local

# Tokens sent, received, read from the cache and written to it. The last two are part of the first.
Used = tuple[int, int, int, int]

# Up to this many tokens, hardly any model has a second tier. Whether one has is tested, not assumed.
_FLAT_TOKENS = 30_000


class Price(Struct, frozen=True):
    """US dollars per million tokens."""

    input: float
    output: float


class Pricer:
    """The price of one model at one address. Making the first one loads the lists, which takes a while."""

    def __init__(self, provider: str, origin: str, model: str, price: Price | None = None) -> None:
        self._listed = None if price or provider == "ollama" else _look_up(provider, origin, model)
        # For each kind of token. Multiplying is a hundred times quicker than asking the price list.
        self._rates = (price.input / 1e6, price.output / 1e6, 0.0, 0.0) if price else self._flat_rates()

    def cost(self, reply: Reply) -> float | None:
        """None if the price or the usage is unknown, which is not the same as free."""
        if reply.input_tokens is None and reply.output_tokens is None:
            return None
        used = (reply.input_tokens or 0, reply.output_tokens or 0, reply.cached_tokens, reply.cache_write_tokens)
        is_flat = used[2] + used[3] <= used[0] <= _FLAT_TOKENS and not reply.hour_cache_tokens
        if self._rates and (self._listed is None or is_flat):
            return _multiplied(self._rates, used)
        return self._listed_cost(used, reply.hour_cache_tokens)

    def _flat_rates(self) -> tuple[float, ...] | None:
        probes: list[Used] = [(1, 0, 0, 0), (0, 1, 0, 0), (1, 0, 1, 0), (1, 0, 0, 1), (_FLAT_TOKENS, 9_000, 700, 50)]
        costs = [cost for cost in map(self._listed_cost, probes) if cost is not None]
        if len(costs) < len(probes):
            return None
        sent, received, cached, written, large = costs
        rates = (sent, received, cached - sent, written - sent)
        return rates if isclose(_multiplied(rates, probes[-1]), large) else None

    def _listed_cost(self, used: Used, hour_cache_tokens: int = 0) -> float | None:
        if self._listed is None:
            return None
        from genai_prices import Usage

        provider, model = self._listed
        try:
            usage = Usage(
                input_tokens=used[0],
                output_tokens=used[1],
                cache_read_tokens=used[2],
                cache_write_tokens=used[3],
                cache_write_1h_tokens=hour_cache_tokens or None,
            )
            return float(model.calc_price(usage, provider).total_price)
        except ValueError:
            return None  # The server's counts contradict each other.


def _multiplied(rates: tuple[float, ...], used: Used) -> float:
    return rates[0] * used[0] + rates[1] * used[1] + rates[2] * used[2] + rates[3] * used[3]


@cache
def _price_lists() -> Any:
    with without_collection():
        from genai_prices.data_snapshot import get_snapshot

        return get_snapshot()


def _look_up(provider: str, origin: str, model: str) -> tuple[Any, Any] | None:
    """The host's own price if it is a known one. Otherwise it may be a gateway, so the vendor's list price."""
    name = model.lower().removeprefix("models/")  # As Gemini's OpenAI-compatible API lists them.
    for provider_id, url in [(None, origin), (provider, None)][is_local(origin) :]:
        try:
            found: tuple[Any, Any] = _price_lists().find_provider_model(name, None, provider_id, url)
        except LookupError:
            continue
        return found
    return None
