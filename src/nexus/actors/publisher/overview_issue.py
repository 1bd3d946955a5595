"""Put the dashboard on the overview issue, opening that if there is none."""

from contextlib import suppress

import anyio

from nexus import texts
from nexus.actors.publisher.job import Job
from nexus.actors.wiring import Wiring
from nexus.github.errors import GitHubError, Unavailable, ignoring_gone
from nexus.github.evidence import earlier_wording
from nexus.github.payloads import Issue
from nexus.github.reads import RepoReader
from nexus.github.writes import RepoWriter
from nexus.model import Repo
from nexus.policy import dashboard
from nexus.store import overview


class OverviewIssue:
    def __init__(self, wiring: Wiring, job: Job, repo: Repo, page: str) -> None:
        self._wiring = wiring
        self._job = job
        self._page = page
        self._reader = RepoReader(wiring.github, repo)
        self._writer = RepoWriter(wiring.github, repo)

    async def show(self, board: str) -> Issue:
        number = self._job.overview_issue
        issue = await (self._left_by_another_state() if number is None else self._read(number))
        if issue is None and number is not None:
            await self._wiring.store.run(overview.set_issue, self._job.repo.id, None)
            raise Unavailable("the overview issue is gone, so another is opened")
        if issue is None:
            body = dashboard.placed(board, f"{texts.OVERVIEW_OPENING}\n\n{self._job.write.marker}")
            return await self._writer.open_issue(texts.OVERVIEW_TITLE, body, [dashboard.LABEL])
        read = issue.body or ""
        if (body := dashboard.placed(board, read)) != read:
            await self._writer.edit_issue(issue.number, body=body)
            await self._restore_overwritten(issue, board, body)
        return issue

    async def _read(self, number: int) -> Issue | None:
        """None if it is deleted, or moved to a repo that may not be private."""
        for wait in (0, self._wiring.setup.config.github.settle_seconds):
            await anyio.sleep(wait)
            with ignoring_gone():
                issue = await self._reader.issue(number)
                return issue if issue.html_url.startswith(f"{self._page}/") else None
        return None

    async def _left_by_another_state(self) -> Issue | None:
        own = await self._reader.issues_by(f"{self._job.who.bot_slug}[bot]").all()
        return next(
            (each for each in own if each.state == "open" and dashboard.LABEL in each.label_names), None
        )

    async def _restore_overwritten(self, issue: Issue, board: str, written: str) -> None:
        """GitHub has no conditional edit, so the operator's may have come between the read and ours."""
        with suppress(GitHubError):  # it stays in the issue's history
            before = await earlier_wording(
                self._wiring.github, self._job.repo.installation, issue.node_id, written
            )
            if (
                before
                and dashboard.is_in(before)
                and dashboard.around(before) != dashboard.around(issue.body or "")
            ):
                await self._writer.edit_issue(issue.number, body=dashboard.placed(board, before))
