"""What bears on work from outside the store, for use inside a transaction, where reading it may block."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Self

from nexus import agents, texts
from nexus.actors.wiring import Wiring
from nexus.agents.protocol import Login, TurnFailed
from nexus.config import Config
from nexus.policy import budget, replies
from nexus.store import Transaction, ledger, pauses, stops


@dataclass(frozen=True)
class Outlook:
    config: Config
    now: float
    alerts: list[str]
    shortage: Callable[[], str | None]
    login: Callable[[str], Login | None]  # of the agent with that name
    fault: Callable[[str], str | None]  # what would fail its first turn

    @classmethod
    def of(cls, wiring: Wiring) -> Self:
        setup = wiring.setup

        @cache
        def login(agent: str) -> Login | None:
            return agents.login(setup.config.agents[agent], setup.secrets_folder)

        def fault(agent: str) -> str | None:
            try:
                agents.check(setup.config.agents[agent], setup.secrets_folder)
            except TurnFailed as error:
                return str(error)
            return None

        return cls(
            setup.config, wiring.now(), wiring.alerts.standing(), cache(wiring.disk.shortage), login, fault
        )

    def problems(self, tx: Transaction) -> list[str]:
        found = stops.bars(tx) or ([texts.STOP_LATCHED] if stops.latch(tx).stopped else [])
        return [*found, *map(replies.pause_in_short, pauses.standing(tx, self.now)), *self.alerts]

    def spent_today(self, tx: Transaction) -> dict[budget.Meter, int]:
        return {meter: ledger.spent_on(tx, ledger.day_of(self.now), meter) for meter in budget.PER_DOLLAR}

    def spent_in_words(self, tx: Transaction) -> str:
        spent = self.spent_today(tx).items()
        return " and ".join(budget.show(amount, meter) for meter, amount in spent if amount or meter == "usd")
