"""Finds the operator's new texts on GitHub and stores them as candidates."""

from collections import OrderedDict

import anyio
from anyio.abc import TaskGroup

from nexus.actors.patience import persist
from nexus.actors.poller.discovery import Discovery
from nexus.actors.poller.watch import Renamed, RepoWatch
from nexus.actors.wiring import Wiring
from nexus.github.errors import GitHubError
from nexus.model import Repo
from nexus.store import Transaction, directives, repos
from nexus.supervision import Ready, backoff

# GitHub allows about 900 requests a minute, 304s included. These use about half.
_REPOS_IN_USE = 5
_QUIET_GAP_SECONDS = 0.65
_QUIET_BURST = 50

_REDISCOVER_SECONDS = 300
_REFUSED_WAIT_SECONDS = 30


class Poller:
    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        self._config = wiring.setup.config.github
        self._watches: dict[int, tuple[Repo, anyio.CancelScope]] = {}
        self._unpolled: set[int] = set()
        self._in_use: OrderedDict[int, None] = OrderedDict()
        self._at_work: set[int] = set()
        self._quiet_waits: dict[int, anyio.CancelScope] = {}
        self._quiet_slot = 0.0
        self._moved = anyio.Event()

    async def run(self, ready: Ready) -> None:
        ready()
        discovery = Discovery(self._wiring)
        failures = 0
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._follow_turns)
            while True:
                failures = 0 if await discovery.run() else failures + 1
                self._watch_only(await self._wiring.store.run(repos.watched), tasks)
                wait = backoff(failures, 1, _REDISCOVER_SECONDS) if failures else _REDISCOVER_SECONDS
                with anyio.move_on_after(wait):
                    await self._moved.wait()
                self._moved = anyio.Event()

    def _watch_only(self, watched: list[Repo], tasks: TaskGroup) -> None:
        wanted = {repo.id: repo for repo in watched}
        for repo_id, (old, scope) in list(self._watches.items()):
            new = wanted.get(repo_id)
            if new is None or (new.name, new.installation) != (old.name, old.installation):
                scope.cancel()
                del self._watches[repo_id]
                self._unpolled.discard(repo_id)
        for repo in watched:
            if repo.id not in self._watches:
                if not repo.is_control and len(self._in_use) < _REPOS_IN_USE:
                    self._in_use[repo.id] = None
                    self._in_use.move_to_end(repo.id, last=False)
                self._watches[repo.id] = repo, anyio.CancelScope()
                self._unpolled.add(repo.id)
                tasks.start_soon(self._poll, *self._watches[repo.id])
        self._wiring.unpolled = self._unpolled

    async def _follow_turns(self) -> None:
        """A repo with a turn running is never quiet, since a stop may be written there."""

        def changed(tx: Transaction) -> set[int] | None:
            now = directives.repos_at_work(tx)
            return None if now == self._at_work else now

        while True:
            self._at_work = await self._wiring.store.until(changed)
            for repo_id in self._at_work & self._quiet_waits.keys():
                self._quiet_waits[repo_id].cancel()

    async def _poll(self, repo: Repo, scope: anyio.CancelScope) -> None:
        wiring = self._wiring
        watch = RepoWatch(wiring, repo)
        refusal = f"{repo.name} cannot be read"
        with scope:
            # A new watch begins on GitHub's next whole second. Be ready only once that has come.
            await anyio.sleep(min(1, max(0, repo.watched_since - wiring.github.clock.now())))
            while True:
                await self._wait_if_quiet(repo)
                began, pause = anyio.current_time(), self._config.poll_seconds
                if self._config.pace and not repo.is_control:
                    pause *= max(1, len(self._at_work | self._in_use.keys()) / _REPOS_IN_USE)
                try:
                    if await persist(wiring.alerts, "poller", repo.name, watch.look):
                        self._note_use(repo)
                    wiring.alerts.end("poller", refusal)
                except Renamed:
                    watch = RepoWatch(wiring, await wiring.store.run(repos.get, repo.id))
                    self._moved.set()  # the configured name may now be another repo's
                except GitHubError as error:
                    wiring.alerts.begin("poller", refusal, error)
                    pause = _REFUSED_WAIT_SECONDS
                self._unpolled.discard(repo.id)
                wiring.ready = wiring.ready or not self._unpolled
                await anyio.sleep_until(began + pause)
        wiring.alerts.end("poller", refusal)

    def _note_use(self, repo: Repo) -> None:
        if not repo.is_control:
            self._in_use[repo.id] = None
            self._in_use.move_to_end(repo.id)
            if len(self._in_use) > _REPOS_IN_USE:
                self._in_use.popitem(last=False)

    async def _wait_if_quiet(self, repo: Repo) -> None:
        """The repos that are not in use take turns."""
        if self._config.pace and not repo.is_control and repo.id not in self._at_work | self._in_use.keys():
            earliest = anyio.current_time() - _QUIET_BURST * _QUIET_GAP_SECONDS
            self._quiet_slot = max(self._quiet_slot, earliest) + _QUIET_GAP_SECONDS
            with anyio.CancelScope() as self._quiet_waits[repo.id]:
                await anyio.sleep_until(self._quiet_slot)
