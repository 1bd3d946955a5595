"""Looks at one installation's quiet repos, many in one query, and wakes those that have changed."""

import heapq
import math
from collections.abc import Callable
from contextlib import suppress

import anyio

from nexus.actors.patience import QUIET_FAILURES
from nexus.actors.poller.follower import Follower
from nexus.actors.poller.pace import Pace
from nexus.actors.wiring import Wiring
from nexus.github.client import paced_by
from nexus.github.errors import Broken, GitHubError, quota_of
from nexus.github.glance import Newest, glance, peek
from nexus.net.client import Response
from nexus.policy import polling
from nexus.policy.polling import Debt, Quota
from nexus.store import pins
from nexus.supervision import backoff

_NONE_QUIET_SECONDS = 4
_IN_LINE_SECONDS = 0.5
_HEAD_START_SECONDS = 3  # so that the first hundred are read at once
_LONGEST_GAP_SECONDS = 120
_LONGEST_BACKOFF_SECONDS = 10


class Glancer:
    def __init__(
        self, wiring: Wiring, installation: int, pace: Pace, quiet: Callable[[], list[Follower]]
    ) -> None:
        self.scope = anyio.CancelScope()
        self._wiring = wiring
        self._installation = installation
        self._pace = pace
        self._quiet = quiet
        self._subject = f"the quiet repos of installation {installation} are polled one by one"
        self._size = polling.MOST_IN_A_GLANCE
        self._failures = 0
        self._quota: Quota | None = None
        self._seconds = 0.0

    async def run(self) -> None:
        with self.scope:
            await self._keep_glancing()
        self._wiring.alerts.end("poller", self._subject)
        self._pace.end_alerts()

    async def _keep_glancing(self) -> None:
        wiring, debt = self._wiring, Debt()
        await anyio.sleep(
            min(1, max([0, *(each.repo.watched_since - wiring.now() for each in self._quiet())]))
        )
        while True:
            if not (quiet := self._quiet()):
                await anyio.sleep(_NONE_QUIET_SECONDS)
                continue
            began, self._seconds, part = anyio.current_time(), 0, 0.0
            if in_line := [each for each in quiet if each.waits_since < began - _IN_LINE_SECONDS]:
                await self._peek(in_line[: self._size * polling.MOST_IN_A_PEEK // polling.MOST_IN_A_GLANCE])
            else:
                part = await self._glance_at_the_next(quiet)
            work = polling.work_in(self._seconds, self._pace.quickest)
            gap = polling.glance_gap(part, work, self._quota, wiring.now(), self._poll_seconds)
            if self._failures:
                gap = max(gap, backoff(self._failures, 1, _LONGEST_BACKOFF_SECONDS))
            debt.add(began, min(gap, max(_LONGEST_GAP_SECONDS, self._poll_seconds)))
            head_start = _HEAD_START_SECONDS * any(each.glanced_at == -math.inf for each in quiet)
            with anyio.move_on_after(max(0, debt.owed(anyio.current_time()) - head_start)):
                poll_seconds = self._poll_seconds
                while self._poll_seconds >= poll_seconds:
                    await wiring.reloaded.next.wait()
                debt = Debt()  # it was run up at a slower rate

    async def _glance_at_the_next(self, quiet: list[Follower]) -> float:
        """Returns the part of them that it has taken."""
        size = math.ceil(len(quiet) / math.ceil(len(quiet) / self._size))
        batch, began = heapq.nsmallest(size, quiet, lambda each: each.glanced_at), anyio.current_time()
        found = await self._glance(_node_ids(batch))
        for follower in quiet if self._failures > QUIET_FAILURES else batch:
            follower.glanced_at = began
            follower.take_glance(found.get(follower.repo.node_id or ""))
        return size / len(quiet)

    async def _peek(self, in_line: list[Follower]) -> None:
        """When other people's changes crowd the line, a repo in which the operator wrote goes ahead."""
        wiring, found = self._wiring, {}
        who = await wiring.store.run(pins.identity)
        with suppress(GitHubError), paced_by(self):
            found = await peek(wiring.github, self._installation, _node_ids(in_line), who.operator_id)
        for follower in in_line:
            follower.take_peek(found.get(follower.repo.node_id or "", 0))

    @property
    def _poll_seconds(self) -> float:
        return self._wiring.setup.config.github.poll_seconds

    async def _glance(self, node_ids: list[str]) -> dict[str, Newest]:
        alerts = self._wiring.alerts
        if not node_ids:
            return {}
        try:
            with paced_by(self):
                found = await glance(self._wiring.github, self._installation, node_ids)
        except GitHubError as error:
            self._failures += 1
            if isinstance(error, Broken):  # as a query ends that takes too long
                self._size = polling.glance_size(self._size, len(node_ids), self._seconds, has_failed=True)
            if self._failures > QUIET_FAILURES and not error.has_alert:
                alerts.begin("poller", self._subject, error)
            return {}
        self._failures = 0
        self._size = polling.glance_size(self._size, len(node_ids), self._seconds, has_failed=False)
        alerts.end("poller", self._subject)
        return found

    async def before(self, is_poll: bool) -> None:
        """`_keep_glancing` has waited already."""

    def after(self, response: Response) -> None:
        self._quota, self._seconds = quota_of(response.headers) or self._quota, response.seconds


def _node_ids(followers: list[Follower]) -> list[str]:
    return [each.repo.node_id for each in followers if each.repo.node_id]
