"""Agents whose account cannot be used just now."""

from nexus.messages import DirectiveChanged
from nexus.model import Pause
from nexus.store import settings
from nexus.store.database import Transaction


def by_agent(tx: Transaction) -> dict[str, Pause]:
    return settings.get(tx, "pauses", dict[str, Pause]) or {}


def standing(tx: Transaction, now: float) -> list[Pause]:
    return [pause for pause in by_agent(tx).values() if now < pause.until]


def put(tx: Transaction, pause: Pause) -> None:
    settings.put(tx, "pauses", by_agent(tx) | {pause.agent: pause})
    tx.audit("nexus", "pause", paused=pause.agent, kind=pause.kind, until=pause.until, cause=pause.cause)


def forget(tx: Transaction, agent: str) -> None:
    settings.put(tx, "pauses", {name: pause for name, pause in by_agent(tx).items() if name != agent})
    tx.audit("nexus", "unpause", paused=agent)
    tx.announce(DirectiveChanged(None))


def lift_all(tx: Transaction, now: float) -> bool:
    """At the operator's word, who is then told if the cause is still there."""
    paused = standing(tx, now)
    for pause in paused:
        forget(tx, pause.agent)
    return bool(paused)
