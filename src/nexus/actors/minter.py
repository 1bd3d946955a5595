"""Mints installation tokens: one at a time, on request and ahead of expiry. Revokes them when told to."""

import anyio

from nexus import logs
from nexus.actors.wiring import Wiring, no_token
from nexus.config import exposure
from nexus.github import app
from nexus.github.auth import Token
from nexus.github.errors import GitHubError, Unauthorized
from nexus.paths import Fatal
from nexus.store import Transaction
from nexus.supervision import Ready, background, together

_CHECK_SECONDS = 30  # at least this often, since timers stand still while the machine sleeps
_REVOKE_AGAIN_SECONDS = 2
_ALERT_SECONDS = 120  # whoever still needs the token asks again within this


class Minter:
    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        self._clock = wiring.github.clock
        self._tokens = wiring.github.tokens

    async def run(self, ready: Ready) -> None:
        ready()
        async with background() as tasks:
            tasks.start_soon(self._revoke_the_doomed)
            await self._keep_minting()

    async def _keep_minting(self) -> None:
        while True:
            wanted: set[int] = set()
            with anyio.move_on_after(self._seconds_to_renewal()):
                wanted = {message.installation for message in await self._wiring.channels.minter.drain()}
            try:
                await anyio.to_thread.run_sync(exposure.gate, self._wiring.setup.key_file)
            except Fatal as fatal:
                self._wiring.abort(fatal)
                await anyio.sleep_forever()
            for installation in wanted | self._tokens.held.keys():
                token = self._tokens.held.get(installation)
                is_due = token is None or token.renew_at <= self._clock.now()
                if is_due and not self._tokens.recent_failure(installation):
                    await self._mint(installation)

    async def _revoke_the_doomed(self) -> None:
        tokens, store = self._tokens, self._wiring.store

        async def revoke(token: Token) -> None:
            while token.expires_at > self._clock.now() and not await self._wiring.github.revoke(token):  # noqa: ASYNC110
                await anyio.sleep(_REVOKE_AGAIN_SECONDS)
            await store.run(
                Transaction.audit, "minter", "token-ended", minted=logs.timestamp(token.minted_at)
            )
            tokens.bury(token)

        while True:
            while not tokens.doomed:
                await tokens.changed.next.wait()
            async with together() as tasks:
                for token in tokens.doomed:
                    tasks.start_soon(revoke, token)

    def _seconds_to_renewal(self) -> float:
        waits = (token.renew_at - self._clock.now() for token in self._tokens.held.values())
        # A renewal that is overdue has failed; the token is still good, so there is no hurry.
        return min([_CHECK_SECONDS, *(wait for wait in waits if wait > 0)])

    async def _mint(self, installation: int) -> None:
        alerts = self._wiring.alerts
        try:
            token = await app.mint(self._wiring.github, installation)
        except GitHubError as error:
            if isinstance(error, Unauthorized):
                alerts.begin(*no_token(installation), error, _ALERT_SECONDS)
                error.has_alert = True
            self._tokens.put(installation, error)
            old = self._tokens.held.get(installation)
            if old and old.expires_at <= self._clock.now():
                self._tokens.discard(installation, old)
        else:
            alerts.end(*no_token(installation))
            self._wiring.vault.hold(f"token {installation}", token.value)
            await self._wiring.store.run(Transaction.audit, "minter", "mint", installation=installation)
            self._tokens.put(installation, token)
