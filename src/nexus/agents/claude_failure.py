"""What kind of failure Claude Code is reporting, and when a usage limit resets."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from msgspec import Struct

from nexus.agents.protocol import AccountUnusable, TurnBroke, TurnFailed

_LIMIT = re.compile(r"usage limit|hit your [\w -]*limit|(hour|weekly|session) limit reached", re.I)
_LOGIN = re.compile(
    r"not logged in|run /login|invalid api key|token (has expired|revoked)|balance is too low", re.I
)
# An answer that is this and nothing else is the limit speaking, whatever the result claims.
_ONLY_A_LIMIT = re.compile(
    r"Claude AI usage limit reached\|\d+|You've hit your [\w -]*limit \W resets .{3,60}"
)
_EPOCH = re.compile(r"limit reached\|(\d{10})\b")
_REGAIN = re.compile(r"regain access on (\d{4}-\d\d-\d\d) at (\d\d:\d\d) UTC")
_RESETS = re.compile(
    r"resets? (?:at )?(?:(?P<month>[A-Z][a-z]{2})\w* (?P<day>\d\d?),? (?:at )?)?"
    r"(?P<hour>\d\d?)(?::(?P<minute>\d\d))? ?(?P<half>[ap]m) \((?P<zone>[\w/+-]+)\)"
)
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_JUST_PAST = timedelta(hours=1)  # the limit is late to lift; it does not mean tomorrow


class Signs(Struct):
    """What the lines since the model's last good message have said."""

    error: str | None = None
    status: int | None = None
    rejected: bool = False
    resets_at: float | None = None


def is_only_a_limit(answer: str) -> bool:
    return _ONLY_A_LIMIT.fullmatch(answer.strip()) is not None


def classify(failure: TurnFailed, stderr: str, signs: Signs, now: float) -> TurnFailed:
    cause = f"{failure}\n{stderr}".strip()
    if signs.error in ("authentication_failed", "billing_error") or signs.status == 401:
        return AccountUnusable("login", cause)
    if signs.rejected or signs.error == "rate_limit" or signs.status == 429 or _LIMIT.search(cause):
        return AccountUnusable("limit", cause, signs.resets_at or reset_time(cause, now))
    if _LOGIN.search(cause):
        return AccountUnusable("login", cause)
    is_outage = signs.error == "server_error" or (signs.status or 0) >= 500
    return TurnBroke(cause) if isinstance(failure, TurnBroke) or is_outage else TurnFailed(cause)


def reset_time(text: str, now: float) -> float | None:
    with suppress(ValueError, OSError, ZoneInfoNotFoundError):
        if found := _EPOCH.search(text):
            return int(found[1])
        if found := _REGAIN.search(text):
            return datetime.fromisoformat(f"{found[1]}T{found[2]}Z").timestamp()
        if found := _RESETS.search(text):
            there = datetime.fromtimestamp(now, ZoneInfo(found["zone"]))
            hour = int(found["hour"]) % 12 + 12 * (found["half"] == "pm")
            reset = there.replace(hour=hour, minute=int(found["minute"] or 0), second=0, microsecond=0)
            if found["month"]:
                month = _MONTHS.index(found["month"]) + 1
                year = there.year + (there.month - month > 6)
                return reset.replace(year=year, month=month, day=int(found["day"])).timestamp()
            return (reset + timedelta(days=reset < there - _JUST_PAST)).timestamp()
    return None
