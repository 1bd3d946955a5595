"""A worker's sandbox, and its clone kept in step with GitHub."""

from functools import partial

import anyio

from nexus import texts
from nexus.actors.patience import over_git, persist
from nexus.actors.wiring import Wiring
from nexus.github.payloads import Pull
from nexus.github.reads import RepoReader
from nexus.model import Data, Identity, Repo, Worker
from nexus.policy import markdown, names
from nexus.policy.replies import Leftovers
from nexus.sandbox.bubblewrap import Sandbox, SandboxError
from nexus.sandbox.clone import Clone
from nexus.sandbox.git import BareRepo
from nexus.store import outbox, repos, workers

_CONVENTION_FILES = ("CLAUDE.md", "AGENTS.md")
_MAX_CONVENTION_CHARACTERS = 65_536


class Workspace:
    def __init__(self, wiring: Wiring, worker: Worker, repo: Repo, who: Identity) -> None:
        self._wiring = wiring
        self._worker = worker
        self._has_repo = not repo.is_control
        self.branch = worker.branch if self._has_repo else None
        self.default_branch = ""
        self.mirror = BareRepo(wiring.state.mirror(repo.id))
        self.outgoing = BareRepo(wiring.state.outgoing(worker.name))
        address = f"{who.operator_id}+{who.operator_login}@users.noreply.{wiring.github.endpoints.host}"
        authorship = {
            f"GIT_{role}_{part}": value
            for role in ("AUTHOR", "COMMITTER")
            for part, value in (("NAME", who.operator_name), ("EMAIL", address))
        }
        mirror = self.mirror.path if self._has_repo else None
        self.sandbox = Sandbox(wiring.view, wiring.state.worker(worker.name), mirror, authorship)
        self.clone = Clone(self.sandbox, self.mirror, self.outgoing)

    async def prepare(self) -> list[str]:
        """Make the clone, or fetch into it. Returns what the operator should be told."""
        if not self._has_repo:
            return []
        pull = await persist(self._wiring.alerts, "session", self._worker.name, self._update_mirror)
        if self.branch is None:
            await self._create_clone(pull)
            return []
        try:
            await self.clone.refresh()
        except SandboxError as error:
            # Only the agent can mend a clone that it broke, so the turn goes ahead.
            return [texts.CLONE_STALE.format(cause=markdown.code_span(str(error)[:300]))]
        return []

    async def conventions(self) -> list[Data]:
        """From the default branch, so that a pull request cannot bring its own."""
        found: dict[str, Data] = {}
        for name in _CONVENTION_FILES if self.branch else ():
            if source := await self.mirror.read_file(f"refs/heads/{self.default_branch}", name):
                text = await anyio.to_thread.run_sync(
                    markdown.visible_text, source[:_MAX_CONVENTION_CHARACTERS]
                )
                found.setdefault(text, Data(f"the repository's convention file {name}", text))
        return list(found.values())

    async def leftovers(self) -> Leftovers | None:
        if self.branch is None:
            return None
        return await self.clone.leftovers(
            await self._wiring.store.run(outbox.published_commits, self._worker.name)
        )

    async def _update_mirror(self) -> Pull | None:
        """Returns the worker's thread, if that is a pull request and the clone is still to be made."""
        wiring, thread = self._wiring, self._worker.thread
        repo = await wiring.store.run(repos.get, thread.repo_id)
        reader = RepoReader(wiring.github, repo)
        repository = await reader.repository()
        self.default_branch = repository.default_branch
        is_pull = await wiring.store.run(workers.is_pull, thread)
        fetch = partial(wiring.mirrors.update, self.mirror, pull=thread.number if is_pull else None)
        await over_git(wiring.github, repo.installation, repository.full_name, fetch)
        return await reader.pull(thread.number) if is_pull and self.branch is None else None

    async def _create_clone(self, pull: Pull | None) -> None:
        branches = await self.mirror.branches()
        branch, start = names.branch_name(self._worker.name, branches), branches.get(self.default_branch)
        if pull and pull.state == "open":
            is_ours = pull.head.repo is not None and pull.head.repo.id == self._worker.thread.repo_id
            if is_ours and pull.head.ref in branches and pull.head.ref != self.default_branch:
                branch, start = pull.head.ref, branches[pull.head.ref]
            else:
                start = await self.mirror.commit(f"refs/pull/{pull.number}/head")
        await self.clone.create(branch, start)
        await self._wiring.store.run(workers.set_branch, self._worker.name, branch)
        self.branch = branch
