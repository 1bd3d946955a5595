"""The model APIs that the gateway relays, by provider."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from msgspec import Struct

from nexus.policy.inference import messages_reach_out, responses_reach_out
from nexus.sandbox.usage import MessagesTally, ResponsesTally, Tally


class Api(Struct, frozen=True):
    targets: Collection[str]
    billed: str  # the path whose calls are metered
    sent: tuple[str, ...]  # the headers that pass, by the start of their names
    returned: tuple[str, ...]
    reaches_out: Callable[[dict[str, Any]], str | None]
    tally: Callable[[bytes], Tally]


_SENT = ("accept", "user-agent")
_RETURNED = ("content-type", "retry-after", "x-should-retry")

APIS: Mapping[str, Api] = {
    "anthropic": Api(
        targets={
            f"/v1/messages{rest}{query}" for rest in ("", "/count_tokens") for query in ("", "?beta=true")
        },
        billed="/v1/messages",
        sent=(*_SENT, "anthropic-", "x-app", "x-stainless-", "x-claude-"),
        returned=(*_RETURNED, "request-id", "anthropic-ratelimit-"),
        reaches_out=messages_reach_out,
        tally=MessagesTally,
    ),
    "openai": Api(
        targets={"/v1/responses"},
        billed="/v1/responses",
        # Not the headers that choose an organisation or a project: the key alone says who pays.
        sent=(
            *_SENT,
            "originator",
            "session",
            "thread-id",
            "openai-beta",
            "x-codex-",
            "x-openai-internal-codex-",
        ),
        returned=(*_RETURNED, "x-request-id", "x-ratelimit-", "x-codex-", "x-reasoning-", "openai-model"),
        reaches_out=responses_reach_out,
        tally=ResponsesTally,
    ),
}
