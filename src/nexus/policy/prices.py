"""What a model call costs. Tests hold these tables to Claude Code's own sums and to opencode's list."""

import math
import re

from msgspec import Struct

_WEB_SEARCH_MICRODOLLARS = 10_000
_CACHE_WRITE, _HOUR_CACHE_WRITE = 1.25, 2  # times the price of input


class Usage(Struct, frozen=True):
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    hour_cache_write: int = 0  # the part of `cache_write` that is kept for an hour
    web_searches: int = 0
    fast: bool = False

    @property
    def tokens(self) -> int:
        """Without cache reads, which cost little and would outnumber the rest."""
        return self.input + self.cache_write + self.output


class Price(Struct, frozen=True):
    """Dollars for a million tokens, and the factors for fast mode and a long prompt."""

    input: float
    output: float
    cache_read: float
    fast: float = 1
    long: float = 1
    long_output: float | None = None  # where it differs from `long`
    long_from: int = 100_000  # tokens


def _tiered(input: float, output: float, cache_read: float, fast: float) -> Price:
    return Price(input, output, cache_read, fast, long=2, long_output=1.5, long_from=272_000)


PRICES = {
    "claude-fable-5": Price(10, 50, 1),
    "claude-fable-5-1": Price(10, 50, 0.25),
    "claude-fable-5-2": Price(8, 40, 0.2, fast=2),
    "claude-mythos-5": Price(10, 50, 1),
    "claude-mythos-5-2": Price(8, 40, 0.2, fast=2),
    "claude-opus-4": Price(15, 75, 1.5),
    "claude-opus-4-0": Price(15, 75, 1.5),
    "claude-opus-4-1": Price(15, 75, 1.5),
    "claude-opus-4-5": Price(5, 25, 0.5),
    "claude-opus-4-6": Price(5, 25, 0.5, fast=6),
    "claude-opus-4-7": Price(5, 25, 0.5, fast=6),
    "claude-opus-4-8": Price(5, 25, 0.5, fast=2),
    "claude-opus-5": Price(5, 25, 0.5, fast=2),
    "claude-opus-5-5": Price(4, 20, 0.2, fast=2),
    "claude-opus-5-6": Price(4, 20, 0.2, fast=2),
    "claude-sonnet-4-6": Price(3, 15, 0.3),
    "claude-sonnet-5": Price(2, 10, 0.2),
    "claude-sonnet-5-6": Price(2, 10, 0.1),
    "claude-haiku-4-5": Price(1, 5, 0.1),
    "claude-haiku-5-5": Price(0.1, 0.5, 0.01, long=5),
}
OPENAI_PRICES = {
    "gpt-5": Price(1.25, 10, 0.125, fast=2),
    "gpt-5-mini": Price(0.25, 2, 0.025, fast=1.8),
    "gpt-5.1": Price(1.25, 10, 0.125, fast=2),
    "gpt-5.2": Price(1.75, 14, 0.175, fast=2),
    "gpt-5.3-codex": Price(1.75, 14, 0.175, fast=2),
    "gpt-5.4": _tiered(2.5, 15, 0.25, fast=2),
    "gpt-5.4-mini": Price(0.75, 4.5, 0.075, fast=2),
    "gpt-5.5": _tiered(5, 30, 0.5, fast=2.5),
    "gpt-5.5-pro": _tiered(30, 180, 0, fast=1),
    "gpt-5.6": _tiered(4, 20, 0.4, fast=2),
    "gpt-5.6-luna": _tiered(0.2, 1.2, 0.02, fast=2),
    "gpt-5.6-sol": _tiered(4, 20, 0.4, fast=2),
    "gpt-5.6-terra": _tiered(2, 12, 0.2, fast=2),
    # Where a model has two fast tiers, both count as the dearer.
    "gpt-6-astra": _tiered(10, 50, 1, fast=6),
    "gpt-6-luna": _tiered(0.1, 0.5, 0.01, fast=2),
    "gpt-6-sol": _tiered(2, 10, 0.2, fast=2),
    "gpt-6.1-sol": _tiered(2, 10, 0.1, fast=6),
    "gpt-6.1-terra": _tiered(1, 5, 0.05, fast=2),
}
# A Claude or GPT model that is not listed counts as the dearest recent one of its family.
_CLAUDE_FAMILIES = {
    "haiku": "claude-haiku-4-5",
    "sonnet": "claude-sonnet-4-6",
    "opus": "claude-opus-5",
    "": "claude-fable-5",
}
_GPT_FAMILIES = {
    "luna": "gpt-5.6-luna",
    "terra": "gpt-5.6-terra",
    "sol": "gpt-5.6-sol",
    "astra": "gpt-6-astra",
    "nano": "gpt-5.4-mini",
    "mini": "gpt-5.4-mini",
    "pro": "gpt-5.5-pro",
    "": "gpt-6-astra",
}
_MAKES = (
    (r"claude-[a-z0-9-]*?(?=-\d{8}|[^a-z0-9-]|$)", PRICES, _CLAUDE_FAMILIES),
    # gpt-oss has open weights, and no one price.
    (r"\bgpt-(?!oss)[a-z0-9.-]*?(?=-\d{4}-\d\d-\d\d|[^a-z0-9.-]|$)", OPENAI_PRICES, _GPT_FAMILIES),
)


def price(model: str) -> Price | None:
    for name, listed, families in _MAKES:
        if found := re.search(name, model):
            like = next(like for word, like in families.items() if word in found[0])
            return listed.get(found[0], listed[like])
    return None


def microdollars(usage: Usage, price: Price) -> int:
    hour = min(usage.hour_cache_write, usage.cache_write)
    as_input = usage.input + (usage.cache_write - hour) * _CACHE_WRITE + hour * _HOUR_CACHE_WRITE
    prompt, output = as_input * price.input + usage.cache_read * price.cache_read, usage.output * price.output
    if usage.input + usage.cache_write + usage.cache_read > price.long_from:
        prompt, output = prompt * price.long, output * (price.long_output or price.long)
    cost = (prompt + output) * (price.fast if usage.fast else 1)
    return math.ceil(cost) + usage.web_searches * _WEB_SEARCH_MICRODOLLARS
