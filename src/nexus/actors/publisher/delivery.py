"""One attempt at one write: look whether it has landed, check it, record the intent, send it."""

from contextlib import suppress
from functools import partial

import anyio
from msgspec import Struct

from nexus import texts
from nexus.actors.patience import locate, over_git
from nexus.actors.wiring import Wiring
from nexus.github.errors import RateLimited, Refused, Unavailable, ignoring_gone
from nexus.github.payloads import Issue, Post, Pull, Repository
from nexus.github.reads import RepoReader
from nexus.github.writes import RepoWriter
from nexus.model import Comment, Identity, Notice, PullRequest, Reaction, Repo, Thread, Write, WriteState
from nexus.policy import names, pacing, replies
from nexus.policy.writes import Scope, Target, refusal
from nexus.sandbox.git import BareRepo, GitError, Remote
from nexus.store import Transaction, outbox, settings, workers

_CLOCK_DOUBT_SECONDS = 3600
_PACE_AGAIN_SECONDS = 60  # an aside's turn may end meanwhile, and then an answer is behind it


class Job(Struct, frozen=True):
    write: Write
    repo: Repo
    who: Identity
    scope: Scope | None
    number: int | None  # None for a notice, until the notices issue exists
    is_aside: bool  # a tool's write, in a turn that is still running
    obsolete: str | None  # why it is no longer wanted


class Withheld(Exception):
    """nexus itself will not send the write. The message says why."""


def notices_key(write: Write) -> str:
    return f"notices issue in {write.thread.repo_id}"


class Delivery:
    def __init__(self, wiring: Wiring, job: Job) -> None:
        self._wiring = wiring
        self._config = wiring.setup.config.github
        self._job = job
        self._write = job.write
        self._reader: RepoReader
        self._writer: RepoWriter

    async def attempt(self) -> bool:
        """False if it has only found that the last attempt did not land."""
        store, write = self._wiring.store, self._write
        if self._job.obsolete and write.state is WriteState.QUEUED:
            raise Withheld(self._job.obsolete)
        repo, now = await locate(self._wiring, self._job.repo)
        self._reader = RepoReader(self._wiring.github, repo)
        self._writer = RepoWriter(self._wiring.github, repo)
        if write.state is WriteState.SENDING:
            landed = await self._find_landed(now)
            await (store.run(_complete, write, landed) if landed else store.run(outbox.note_absent, write))
            return landed is not None
        if cause := refusal(write, Target(now.full_name, now.private, now.default_branch), self._job.scope):
            raise Withheld(cause)
        self._wiring.github.gate.check(repo.installation, ["content"])
        if not await self._begin():
            return True
        try:
            landed = await self._send(now)
        except Unavailable as error:
            if not error.maybe_applied:
                await store.run(outbox.requeue, write)
            raise
        await store.run(_complete, write, landed)
        return True

    async def _begin(self) -> bool:
        """False if the write was withdrawn meanwhile."""
        now, installation, alerts = self._wiring.now(), self._job.repo.installation, self._wiring.alerts

        def begin_unless_paced(tx: Transaction) -> tuple[bool, float, bool]:
            """One transaction, so that lanes cannot overshoot together."""
            sent = outbox.last_sent(tx, installation, now - pacing.HOUR) if self._config.pace else []
            wait = pacing.seconds_to_wait(sent, now, self._job.is_aside)
            return not wait and outbox.begin(tx, self._write, now), wait, pacing.is_at_ease(sent, now)

        began, wait, is_at_ease = await self._wiring.store.run(begin_unless_paced)
        subject = f"writes for installation {installation} are paced"
        if wait:
            alerts.begin("github", subject, f"waiting until {replies.when(now + wait)}", wait)
            raise RateLimited(min(wait, _PACE_AGAIN_SECONDS), "content")
        if is_at_ease:
            alerts.end("github", subject)
        return began

    async def _send(self, repository: Repository) -> Post | None:
        number = self._write.thread.number
        match self._write.content:
            case Reaction() as reaction:
                await self._writer.react(number, reaction)
                return None
            case Comment(body):
                return await self._writer.comment(number, self._marked(body))
            case Notice(body):
                if self._job.number is not None:
                    with suppress(Refused):  # it was deleted or locked: open another
                        return await self._writer.comment(self._job.number, self._marked(body))
                    await self._wiring.store.run(settings.forget, notices_key(self._write))
                return await self._writer.open_issue(texts.NOTICES_TITLE, self._marked(body))
            case PullRequest() as request:
                return await self._push_and_open(request, repository)

    async def _push_and_open(self, request: PullRequest, repository: Repository) -> Pull:
        """Safe to repeat: the push changes nothing, and GitHub allows a branch one open pull request."""
        assert self._write.worker
        pulls = await self._pulls(request, repository)
        is_own = names.is_own_branch(self._write.worker, request.branch)
        if not is_own and all(pull.state != "open" for pull in pulls):
            raise Withheld(texts.PULL_CLOSED)
        push = partial(self._push, request)
        await over_git(self._wiring.github, self._job.repo.installation, repository.full_name, push)

        body = self._marked(request.body)
        if pull := next((pull for pull in pulls if pull.state == "open"), None):
            if pull.author_id != self._job.who.bot_id:
                return pull  # someone else's pull request keeps its own title and description
            return await self._writer.update_pull(
                pull.number, request.title, body, request.base or pull.base.ref
            )
        base = request.base or repository.default_branch
        try:
            return await self._writer.open_pull(request.title, body, request.branch, base, request.draft)
        except Refused as error:
            if "already exists" in str(error):
                raise Unavailable("GitHub has the pull request but does not list it yet") from None
            raise

    async def _push(self, request: PullRequest, remote: Remote) -> None:
        assert self._write.worker
        outgoing = BareRepo(self._wiring.state.outgoing(self._write.worker))
        try:
            await outgoing.push(remote, request.commit, request.branch)
        except GitError as error:
            if error.temporary:
                raise
            # An earlier attempt, ours or curl's own, may have landed, and been built on since.
            mirror = BareRepo(self._wiring.state.mirror(self._job.repo.id))
            await self._wiring.mirrors.update(mirror, remote)
            if not await mirror.is_ancestor(request.commit, f"refs/heads/{request.branch}"):
                raise

    async def _pulls(self, request: PullRequest, repository: Repository) -> list[Pull]:
        return await self._reader.pulls_from(repository.full_name.partition("/")[0], request.branch).all()

    async def _find_landed(self, repository: Repository) -> Post | None:
        """After a lost reply, a write counts as unsent only if it stays absent for the settling time."""
        if isinstance(self._write.content, Reaction):
            return None  # safe to repeat
        if found := await self._find_marked(repository):
            return found
        await anyio.sleep(self._config.settle_seconds)
        return await self._find_marked(repository)

    async def _find_marked(self, repository: Repository) -> Post | None:
        write = self._write
        posts: list[Post] = []
        with ignoring_gone():
            if isinstance(write.content, PullRequest):
                posts += await self._pulls(write.content, repository)
            elif self._job.number is None:
                posts += await self._reader.issues_by(f"{self._job.who.bot_slug}[bot]").all()
            else:
                since = (write.sent_at or 0) - _CLOCK_DOUBT_SECONDS
                posts += await self._reader.comments_on(self._job.number, since).all()
        own = (post for post in posts if post.author_id == self._job.who.bot_id)
        return next((post for post in own if write.marker in (post.body or "")), None)

    def _marked(self, body: str) -> str:
        return f"{body}\n\n{self._write.marker}"


def _complete(tx: Transaction, write: Write, landed: Post | None) -> None:
    outbox.complete(tx, write, landed.html_url if landed else None, landed.node_id if landed else None)
    if isinstance(landed, Pull):
        workers.add_thread(tx, Thread(write.thread.repo_id, landed.number), True, write.worker)
    if isinstance(landed, Issue):
        settings.put(tx, notices_key(write), landed.number)
