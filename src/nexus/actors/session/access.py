"""Finds the repo that a look-up names, and refuses it unless the worker may read there."""

from typing import Self

from msgspec import Struct

from nexus import texts
from nexus.actors.patience import locate
from nexus.actors.session.wishes import Refusal
from nexus.actors.wiring import Wiring
from nexus.github import app
from nexus.github.errors import Refused
from nexus.model import Directive, Repo, Thread
from nexus.policy.reading import REPO_NAME, Reach
from nexus.store import Transaction, repos, workers


class Access(Struct, frozen=True):
    """A worker's scope at the time of one call."""

    reach: Reach
    home: Repo  # of the worker's thread
    project: Repo | None
    asked_in: Repo  # of the thread that a look-up means by default
    asked_number: int
    known: tuple[Repo, ...]  # every repo that `reach` touches
    is_coordinator: bool

    @classmethod
    def of(cls, tx: Transaction, worker: str, directive: Directive) -> Self:
        scope, thread = workers.scope(tx, worker), workers.get(tx, worker).thread
        project = repos.get(tx, scope.project_repo_id) if scope.project_repo_id else None
        is_coordinator = workers.is_coordinator(tx, worker)
        whole = [*([project] if project else ()), *(repos.watched(tx) if is_coordinator else ())]
        asked = directive.thread
        if asked not in scope.threads and repos.get(tx, asked.repo_id).is_control and not is_coordinator:
            asked = thread  # it was only routed from there, and that thread tells of others' work
        threads = scope.threads | {thread, asked}
        reach = Reach(frozenset(repo.id for repo in whole), threads, thread if scope.knows_private else None)
        around = {each.repo_id: repos.get(tx, each.repo_id) for each in threads}
        home, asked_in = around[thread.repo_id], around[asked.repo_id]
        return cls(reach, home, project, asked_in, asked.number, (*whole, *around.values()), is_coordinator)

    async def open(self, wiring: Wiring, wanted: Repo | str, number: int | None = None) -> Repo:
        """To read one thread there, or all of it. A private repo is refused like a missing one."""
        try:
            repo, is_private = await self._find(wiring, wanted)
            if not is_private or await self._may_read_private(wiring, repo.id, number):
                return repo
        except Refused:
            pass
        raise Refusal(texts.NOT_READABLE)

    async def _find(self, wiring: Wiring, wanted: Repo | str) -> tuple[Repo, bool]:
        if isinstance(wanted, str):
            if not REPO_NAME.fullmatch(wanted):
                raise Refusal(texts.NOT_A_REPO)
            wanted = next((repo for repo in self.known if repo.name.lower() == wanted.lower()), wanted)
        if isinstance(wanted, str):
            # Always with the worker's own installation: how another one failed would give the repo away.
            found = await app.repository(wiring.github, self.home.installation, wanted)
            wanted = next((repo for repo in self.known if repo.id == found.id), wanted)
            if isinstance(wanted, str):
                return Repo(found.id, found.full_name, self.home.installation, False, 0), found.private
        repo, repository = await locate(wiring, wanted)
        return repo, repository.private

    async def _may_read_private(self, wiring: Wiring, repo_id: int, number: int | None) -> bool:
        if not self.reach.covers(repo_id, number):
            return False
        if number is not None and Thread(repo_id, number) == self.reach.already_shown:
            return True
        for own in {self.home, self.project or self.home}:
            if own.id != repo_id and not (await locate(wiring, own))[1].private:
                return False
        return True
