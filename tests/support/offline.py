"""The real store, publisher and GitHub client with no daemon and no socket, on a virtual clock."""

import sqlite3
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import anyio
import trio.testing

from nexus.actors.censor import Censor
from nexus.actors.publisher import Publisher
from nexus.actors.wiring import Watermark
from nexus.config import Setup
from nexus.github.auth import Clock, Token, Tokens
from nexus.github.client import Client
from nexus.github.endpoints import Endpoints
from nexus.github.errors import Unavailable
from nexus.github.gate import Gate
from nexus.logs import Alerts
from nexus.model import Identity
from nexus.net.client import NetworkError, Response
from nexus.policy.redaction import SHAPES
from nexus.sim import server
from nexus.sim.github import Grant
from nexus.store import Transaction, pins, repos
from nexus.store.schema import migrate

FAULTS = [None, None, "unreachable", "502 before", "502 after", "killed before", "killed after"]


class Killed(BaseException):
    pass


class Offline:
    def __init__(self, rig, config, watched=()):
        self.rig, self.world, self.config, self.fault = rig, rig.world, config, None
        self.database = sqlite3.connect(":memory:", isolation_level=None)
        self.database.row_factory = sqlite3.Row
        migrate(self.database)
        self.tx = tx = Transaction(self.database, str)
        pins.pin(
            tx, "host", Identity(rig.operator.id, "operator", "", self.world.bot.id, self.world.app_slug)
        )
        for repo in (rig.control, *watched):
            repos.cover(
                tx, repo.full_name, 0, repo.installation.id, [(repo.id, repo.full_name, repo.node_id)]
            )
        repos.set_control(tx, rig.control.id)

    def publish(self, lane, fault):
        """With a publisher that is started anew."""

        async def once():
            # Reads show nothing for just under the settling time.
            self.world.lag = lambda: 1e9 * (anyio.current_time() < self.config.github.settle_seconds - 0.1)
            if fault == "no lag":
                self.world.lag = lambda: 0
            with suppress(Unavailable, Killed):
                await Publisher(self.wiring()).publish_next(lane)

        self.fault = fault if fault in FAULTS else None
        clock = trio.testing.MockClock(autojump_threshold=0)
        anyio.run(once, backend="trio", backend_options={"clock": clock})

    def wiring(self):
        clock, now = Clock(), self.world.now
        tokens = Tokens(clock, None)
        for installation in self.world.installations.values():
            tokens.put(installation.id, Token(f"token-{installation.id}", 0, 2 * now()))
            self.rig.github.tokens[f"token-{installation.id}"] = Grant(installation, 2 * now())
        endpoints, gate = Endpoints.from_api_url(self.rig.github.api_url), Gate(clock, Alerts(), [], None)
        github = Client(self, endpoints, 1, None, clock, tokens, gate, Alerts(), None)
        setup = Setup(self.config, self.rig.config_file, Path("/key"), None, (), {})
        vault, logged = SimpleNamespace(redactor=SHAPES, clean=SHAPES.clean), Watermark()
        logged.advance(2**62)
        return SimpleNamespace(
            store=self,
            disk=SimpleNamespace(when_there_is_room=lambda write: write()),
            censor=Censor(setup, self.rig.state, vault, github, self),
            control_is_private=True,
            alerts=Alerts(),
            github=github,
            setup=setup,
            vault=vault,
            logged=logged,
            now=now,
        )

    async def run(self, query, *args, **kwargs):
        return query(self.tx, *args, **kwargs)

    async def request(self, method, url, headers, body):
        fault = (method == "POST" and self.fault) or ""
        if fault == "unreachable":
            raise NetworkError(fault, maybe_sent=False)
        if not fault.endswith("before"):
            target = url.removeprefix(self.rig.github.url)
            reply = self.rig.github.answer(server.Request(method, target, headers, body or b""))
        if fault.startswith("killed"):
            raise Killed
        return Response(502, {}, b"") if fault else Response(reply.status, {}, reply.body)
