"""What a provider's refusal of a model call means for the turn, whichever agent made the call."""

import re
from contextlib import suppress

import msgspec
from msgspec import Struct

from nexus.agents.claude_failure import reset_time
from nexus.agents.protocol import AccountUnusable, TurnBroke, TurnFailed
from nexus.sandbox.relay import Setback

_PATIENCE_SECONDS = 120  # for the agent's own retries, which may never end
_MAX_CAUSE_CHARACTERS = 500
_NO_MONEY = re.compile(r"insufficient_quota|billing_|balance is too low")
_USED_UP = re.compile(r"(usage|spend)[ _]limit")


class _Error(Struct):
    message: str | None = None
    resets_at: float | None = None


class _Body(Struct):
    error: _Error


def is_lasting(setback: Setback) -> bool:
    """Whether retries are in vain. After a 400 an agent stops by itself, or shortens its conversation."""
    return setback.status < 500 and setback.status not in (400, 408, 409, 429)


def judge(setback: Setback, since: float, now: float) -> tuple[TurnFailed, bool]:
    """The failure that it stands for, and whether to stop the agent, whose calls have failed `since` then."""
    text = setback.body.decode(errors="replace")
    error = _Error()
    with suppress(msgspec.DecodeError, RecursionError):
        error = msgspec.json.decode(text, type=_Body).error
    cause = f"the model call failed ({setback.status}): {(error.message or text)[:_MAX_CAUSE_CHARACTERS]}"
    wait = float(setback.retry_after) if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", setback.retry_after) else 0
    resets_at = error.resets_at or reset_time(text, now) or (now + wait if wait else None)
    lasts = (resets_at or now) - since > _PATIENCE_SECONDS
    if setback.status >= 500:
        return TurnBroke(cause), lasts
    if _NO_MONEY.search(text):
        return AccountUnusable("login", cause), True
    if _USED_UP.search(text):
        return AccountUnusable("limit", cause, resets_at), True
    if setback.status == 429:
        return AccountUnusable("limit", cause, resets_at), lasts
    return TurnFailed(cause), False
