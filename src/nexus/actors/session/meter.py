"""Books a worker's model calls: a guess before each, so that a crash loses nothing, and the truth after."""

import math
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import anyio
from msgspec.structs import asdict

from nexus.actors.wiring import Wiring
from nexus.agents.protocol import Login, TurnFailed
from nexus.policy import budget, prices
from nexus.sandbox.usage import Tally
from nexus.store import Transaction, ledger

_BOOKING_SECONDS = 4  # on a full disk the guess stands
_GRACE_SECONDS = 3  # an agent that ends its turn by itself has saved its conversation


class OverBudget(Exception):
    pass


class Meter:
    def __init__(self, wiring: Wiring, worker: str) -> None:
        self._wiring = wiring
        self._worker = worker
        self._turn = anyio.CancelScope()
        self._one_at_a_time = anyio.Lock()  # or calls made together could pass a cap many times over

    @contextmanager
    def until_spent(self) -> Iterator[None]:
        """Once a call is refused, a turn that does not end in an answer ends in `OverBudget`."""
        try:
            with anyio.CancelScope() as self._turn:
                yield
                return
        except TurnFailed:
            if self._turn.deadline == math.inf:
                raise
        raise OverBudget

    @asynccontextmanager
    async def call(self, login: Login, tally: Tally) -> AsyncIterator[bool]:
        async with self._one_at_a_time, self._booked(login, tally) as is_allowed:
            yield is_allowed

    @asynccontextmanager
    async def _booked(self, login: Login, tally: Tally) -> AsyncIterator[bool]:
        store, day = self._wiring.store, ledger.day_of(self._wiring.now())
        caps = self._wiring.setup.config.limits.caps(login.is_subscription)
        has_dollar_cap = min(caps["usd"].worker, caps["usd"].day) < math.inf
        price = prices.price(tally.model) if has_dollar_cap else None
        meter: budget.Meter = "usd" if price else "tokens"

        def amount() -> int:
            if price is None:
                return tally.usage.tokens
            return prices.microdollars(tally.usage, prices.price(tally.answered_by) or price)

        def book_guess(tx: Transaction) -> bool:
            if ledger.reserve(tx, self._worker, meter, caps[meter], day):
                return False
            ledger.charge(tx, self._worker, meter, day, guess)
            return True

        def book_truth(tx: Transaction) -> None:
            ledger.charge(tx, self._worker, meter, day, amount() - guess)
            used = {name: count for name, count in asdict(tally.usage).items() if count}
            cost = {"usd": amount() / budget.MICRO} if price else {}
            tx.audit(
                self._worker, "model-call", model=(tally.answered_by or tally.model)[:100], **used, **cost
            )

        guess = amount()
        if not await store.run(book_guess):
            self._turn.deadline = min(self._turn.deadline, anyio.current_time() + _GRACE_SECONDS)
            yield False
            return
        try:
            yield True
        finally:
            with anyio.move_on_after(_BOOKING_SECONDS, shield=True):
                await store.run(book_truth)
