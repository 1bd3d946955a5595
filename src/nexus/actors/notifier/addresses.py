"""Where pushes go, and one attempt to get one there."""

import os
import sys
from hashlib import sha256
from pathlib import Path

import anyio
import msgspec
from msgspec import Struct

from nexus import texts
from nexus.config.secrets import ALWAYS_SECRET, NOTIFY_SECRETS, NOTIFY_URL, notify_urls
from nexus.sandbox.process import spawn

_PROGRAM = (sys.executable, "-P", str(Path(__file__).with_name("through_apprise.py")))
_ATTEMPT_SECONDS = 30


class Failure(Struct, frozen=True):
    problem: str
    is_mistake: bool = False  # trying again will not mend it
    maybe_sent: bool = False  # as when a service is slow to answer, or one of a URL's targets fails


class Address(Struct, frozen=True):
    label: str  # how it is spoken of
    takes_routine: bool
    url: str
    unreadable: str | None = None  # why there is no URL

    def __repr__(self) -> str:
        return f"Address({self.label})"

    @property
    def id(self) -> str:
        return sha256((self.url or self.label).encode()).hexdigest()[:12]

    async def check(self) -> Failure | None:
        return await self._order({})

    async def send(self, title: str, body: str, kind: str) -> Failure | None:
        """`kind` is one of apprise's types, by which services choose a colour or a sound."""
        return await self._order({"title": title, "body": body, "type": kind})

    async def _order(self, message: dict[str, str]) -> Failure | None:
        if self.unreadable:
            return Failure(self.unreadable, is_mistake=True)
        env = {name: value for name, value in os.environ.items() if name not in ALWAYS_SECRET}
        order, word = msgspec.json.encode({"url": self.url, **message}), ""
        try:
            with anyio.move_on_after(_ATTEMPT_SECONDS):
                async with spawn(_PROGRAM, env) as child:
                    word = (await child.communicate(order)).text.strip().rpartition("\n")[2]
        except OSError as error:
            return Failure(f"apprise could not be started: {error.strerror}")
        match word:
            case "ok":
                return None
            case "missing":
                return Failure(texts.PUSH_NO_APPRISE.format(python=sys.executable), is_mistake=True)
            case "rejected":
                return Failure(texts.PUSH_BAD_URL, is_mistake=True)
            case "unreached":
                return Failure(texts.PUSH_NOT_TAKEN.format(how="could not be reached"))
        how = f"answered {word}" if word.isdecimal() else "did not take the push"
        return Failure(texts.PUSH_NOT_TAKEN.format(how=how), maybe_sent=True)


def read(secrets_folder: Path) -> list[Address]:
    """Blocks. A URL that is under both names is there once."""
    found: dict[str, Address] = {}
    for name in NOTIFY_SECRETS:
        try:
            urls = notify_urls(name, secrets_folder)
        except ValueError as error:
            found[name] = Address(name, name == NOTIFY_URL, "", f"{error}; put commas between several URLs")
            continue
        for number, url in enumerate(urls, 1):
            label = f"{name} ({number} of {len(urls)})" if urls[1:] else name
            found.setdefault(url, Address(label, name == NOTIFY_URL, url))
    return list(found.values())
