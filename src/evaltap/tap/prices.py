"""What a call cost."""

import gc
from functools import cache
from typing import Any

from msgspec import Struct

from evaltap.core.trace import Reply
from evaltap.core.urls import is_local


class Price(Struct, frozen=True):
    """US dollars per million tokens."""

    input: float
    output: float


class Pricer:
    """The price list of one model at one address. Making the first one loads the lists, which takes a while."""

    def __init__(self, provider: str, origin: str, model: str, price: Price | None = None) -> None:
        self._price = price
        self._listed = None if price or provider == "ollama" else _look_up(provider, origin, model)

    def cost(self, reply: Reply) -> float | None:
        """None if the price or the usage is unknown, which is not the same as free."""
        if reply.input_tokens is None and reply.output_tokens is None:
            return None
        used = (reply.input_tokens or 0, reply.output_tokens or 0, reply.cached_tokens, reply.cache_write_tokens)
        if self._price:
            return (used[0] * self._price.input + used[1] * self._price.output) / 1e6
        return None if self._listed is None else _listed_cost(self._listed, *used)


def _listed_cost(listed: tuple[Any, Any], sent: int, received: int, cached: int, cache_writes: int) -> float | None:
    from genai_prices import Usage

    provider, model = listed
    try:
        usage = Usage(
            input_tokens=sent, output_tokens=received, cache_read_tokens=cached, cache_write_tokens=cache_writes
        )
        return float(model.calc_price(usage, provider).total_price)
    except ValueError:
        return None  # The server's counts contradict each other.


@cache
def _price_lists() -> Any:
    # The lists are some hundred thousand objects, which the collector would otherwise scan again and again.
    collecting = gc.isenabled()
    gc.disable()
    try:
        from genai_prices.data_snapshot import get_snapshot

        return get_snapshot()
    finally:
        if collecting:
            gc.enable()


def _look_up(provider: str, origin: str, model: str) -> tuple[Any, Any] | None:
    """The host's own price if it is a known one. Otherwise it may be a gateway, so the vendor's list price."""
    for provider_id, url in [(None, origin), (provider, None)][is_local(origin) :]:
        try:
            found: tuple[Any, Any] = _price_lists().find_provider_model(model.lower(), None, provider_id, url)
        except LookupError:
            continue
        return found
    return None
