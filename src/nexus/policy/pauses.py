"""How long an agent's workers wait after a usage limit or a login failure."""

from typing import Literal

from nexus.model import Pause

_FIRST_WAIT_SECONDS = 10
_LONGEST_GUESS = {"limit": 1800, "login": 4 * 3600}  # each try adds to the conversation
_LONGEST_STATED = 32 * 86_400
_WORTH_TELLING_SECONDS = 600
_FORGOTTEN_SECONDS = 3600  # nothing was waiting, so the next failure is another episode


def after_failure(
    old: Pause | None,
    agent: str,
    kind: Literal["limit", "login"],
    cause: str,
    login: str,
    resets_at: float | None,
    now: float,
) -> tuple[Pause, bool]:
    """The pause that now holds, and whether it is news to the operator."""
    if old and ((old.kind, old.login) != (kind, login) or now > old.until + _FORGOTTEN_SECONDS):
        old = None
    if old and now < old.until:
        return old, False  # another worker ran into it first
    strikes = old.strikes + 1 if old else 0
    if resets_at and resets_at > now:
        wait = min(resets_at - now + 1, _LONGEST_STATED)
        is_news = old is None or wait > _WORTH_TELLING_SECONDS
    else:
        wait, is_news = min(_FIRST_WAIT_SECONDS * 2**strikes, _LONGEST_GUESS[kind]), old is None
    return Pause(agent, kind, cause, int(now + wait), strikes, login), is_news
