"""Mints installation tokens: one at a time, on request and ahead of expiry."""

import anyio

from nexus.actors.wiring import Wiring
from nexus.github import app
from nexus.github.errors import GitHubError, Unauthorized
from nexus.store import Transaction
from nexus.supervision import Ready

_CHECK_SECONDS = 30  # at least this often, since timers stand still while the machine sleeps
_ALERT_SECONDS = 120  # whoever still needs the token asks again within this


class Minter:
    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        self._clock = wiring.github.clock
        self._tokens = wiring.github.tokens

    async def run(self, ready: Ready) -> None:
        ready()
        while True:
            wanted: set[int] = set()
            with anyio.move_on_after(self._seconds_to_renewal()):
                wanted = {message.installation for message in await self._wiring.channels.minter.drain()}
            for installation in wanted | self._tokens.held.keys():
                token = self._tokens.held.get(installation)
                is_due = token is None or token.renew_at <= self._clock.now()
                if is_due and not self._tokens.recent_failure(installation):
                    await self._mint(installation)

    def _seconds_to_renewal(self) -> float:
        waits = (token.renew_at - self._clock.now() for token in self._tokens.held.values())
        # A renewal that is overdue has failed; the token is still good, so there is no hurry.
        return min([_CHECK_SECONDS, *(wait for wait in waits if wait > 0)])

    async def _mint(self, installation: int) -> None:
        alerts, subject = self._wiring.alerts, f"no token for installation {installation}"
        try:
            token = await app.mint(self._wiring.github, installation)
        except GitHubError as error:
            if isinstance(error, Unauthorized):
                alerts.begin("minter", subject, error, _ALERT_SECONDS)
                error.has_alert = True
            self._tokens.put(installation, error)
            old = self._tokens.held.get(installation)
            if old and old.expires_at <= self._clock.now():
                self._tokens.discard(installation, old)
        else:
            alerts.end("minter", subject)
            await self._wiring.store.run(Transaction.audit, "minter", "mint", installation=installation)
            self._tokens.put(installation, token)
