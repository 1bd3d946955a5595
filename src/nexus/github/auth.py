"""The App's signature, and the installation tokens that it buys. Tokens live only in memory."""

import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import lru_cache

import anyio
import jwt
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from msgspec import Struct

from nexus.github.errors import GitHubError, Revoked
from nexus.messages import TokenWanted
from nexus.supervision import Channel, Signal

_ASK_AGAIN_SECONDS = 1  # the minter may have crashed with our request in hand
_FAILURE_STANDS_SECONDS = 2
_CLOCK_TOLERANCE_SECONDS = 2  # a `Date` header is in whole seconds, and takes time to arrive


class Clock:
    """GitHub's time, learnt from its responses, so that a wrong clock here does no harm."""

    def __init__(self) -> None:
        self._offset = 0.0

    def now(self) -> float:
        return time.time() + self._offset

    def observe(self, date: str | None) -> None:
        if date and (stated := _parsed(date)) and abs(stated - self.now()) > _CLOCK_TOLERANCE_SECONDS:
            self._offset = stated - time.time()


@lru_cache(maxsize=1)
def _parsed(date: str) -> float | None:
    with suppress(TypeError, ValueError):
        return parsedate_to_datetime(date).timestamp()
    return None


def sign(app_id: int, key: RSAPrivateKey, now: float) -> str:
    return jwt.encode({"iss": str(app_id), "iat": int(now) - 60, "exp": int(now) + 540}, key, "RS256")


class Token(Struct, frozen=True):
    value: str
    minted_at: float
    expires_at: float

    def __repr__(self) -> str:
        return "Token(…)"

    @property
    def renew_at(self) -> float:
        return self.minted_at + (self.expires_at - self.minted_at) * 5 / 6


class Tokens:
    """Where the minter leaves tokens, and where everyone else waits for them."""

    def __init__(self, clock: Clock, wanted: Channel[TokenWanted]) -> None:
        self.held: dict[int, Token] = {}
        self.doomed: list[Token] = []  # revoked here, and not yet at GitHub
        self._live: list[Token] = []  # with those that were replaced, which work until they expire
        self._revocation: anyio.Event | None = None
        self._clock = clock
        self._wanted = wanted
        self._failures: dict[int, tuple[float, GitHubError]] = {}
        self.changed = Signal()

    async def get(self, installation: int) -> Token:
        while True:
            self.check_standing()
            token = self.held.get(installation)
            if token and token.expires_at > self._clock.now():
                return token
            if error := self.recent_failure(installation):
                raise error.with_traceback(None)
            changed = self.changed.next
            self._wanted.offer(TokenWanted(installation))
            with anyio.move_on_after(_ASK_AGAIN_SECONDS):
                await changed.wait()

    def recent_failure(self, installation: int) -> GitHubError | None:
        until, error = self._failures.get(installation, (0, None))
        return error if anyio.current_time() < until else None

    def put(self, installation: int, outcome: Token | GitHubError) -> None:
        if isinstance(outcome, Token) and self._revocation:  # it was already on its way
            self.doomed.append(outcome)
        elif isinstance(outcome, Token):
            self.held[installation] = outcome
            self._live = [*(token for token in self._live if token.expires_at > self._clock.now()), outcome]
            self._failures.pop(installation, None)
        else:
            self._failures[installation] = (anyio.current_time() + _FAILURE_STANDS_SECONDS, outcome)
        self.changed.fire()

    @property
    def is_revoked(self) -> bool:
        return self._revocation is not None

    def check_standing(self) -> None:
        if self._revocation:
            raise Revoked(self._revocation)

    def revoke(self) -> int:
        """From now on nothing is signed or sent. Returns how many tokens GitHub must be told of."""
        self._revocation = self._revocation or anyio.Event()
        self.doomed += (token for token in self._live if token.expires_at > self._clock.now())
        self._live = []
        self.held.clear()
        self.changed.fire()
        return len(self.doomed)

    def bury(self, token: Token) -> None:
        self.doomed.remove(token)
        self.changed.fire()

    def reinstate(self) -> None:
        if self._revocation:
            self._revocation.set()
        self._revocation = None
        self._failures.clear()

    def discard(self, installation: int, token: Token) -> None:
        if self.held.get(installation) is token:
            del self.held[installation]
