"""Sends the outbox to GitHub. No other code writes there."""

from contextlib import suppress
from functools import partial

import anyio
from msgspec import Struct

from nexus import logs, texts
from nexus.actors.lanes import serve_lanes
from nexus.actors.patience import over_git, persist
from nexus.actors.wiring import Wiring
from nexus.github.client import SETTLE_SECONDS
from nexus.github.errors import GitHubError, Refused, Unavailable, ignoring_gone
from nexus.github.payloads import Issue, Post, Pull, Repository
from nexus.github.reads import RepoReader
from nexus.github.writes import RepoWriter
from nexus.model import Comment, Identity, Notice, PullRequest, Reaction, Repo, Thread, Write, WriteState
from nexus.policy import names
from nexus.policy.writes import Scope, Target, refusal
from nexus.sandbox.git import BareRepo, GitError
from nexus.store import Transaction, directives, outbox, pins, repos, settings, workers
from nexus.store.outbox import Lane
from nexus.supervision import Ready


class _Job(Struct, frozen=True):
    write: Write
    repo: Repo
    who: Identity
    scope: Scope | None
    number: int | None  # None for a notice, until the notices issue exists
    obsolete: str | None  # why it is no longer wanted


class _Withheld(Exception):
    """nexus itself will not send the write. The message says why."""


class Publisher:
    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring

    async def run(self, ready: Ready) -> None:
        ready()
        pending = partial(self._wiring.store.run, outbox.lanes_pending)
        await serve_lanes(self._wiring.channels.publisher, pending, self._step)

    async def _step(self, lane: Lane) -> bool:
        label = await self._wiring.store.run(repos.label, lane.thread)
        subject = f"a push for {label}" if lane.pushes else label
        return await persist(self._wiring.alerts, "publisher", subject, partial(self._publish_next, lane))

    async def _publish_next(self, lane: Lane) -> bool:
        store = self._wiring.store
        job = await store.run(_next_job, lane)
        if job is None:
            return False
        try:
            await _Delivery(self._wiring, job).attempt()
        except Unavailable:
            raise
        except (GitHubError, GitError, _Withheld) as error:
            cause = str(error)
            logs.warn("publisher", f"a write to {job.repo.name}#{lane.thread.number} was refused: {cause}")
            await store.run(_refuse, job.write, cause)
        return True


class _Delivery:
    """One attempt at one write."""

    def __init__(self, wiring: Wiring, job: _Job) -> None:
        self._wiring = wiring
        self._job = job
        self._write = job.write
        self._reader = RepoReader(wiring.github, job.repo)
        self._writer = RepoWriter(wiring.github, job.repo)

    async def attempt(self) -> None:
        store, write = self._wiring.store, self._write
        if self._job.obsolete:
            raise _Withheld(self._job.obsolete)
        if write.state is WriteState.SENDING and (landed := await self._find_landed()):
            await store.run(_complete, write, landed)
            return
        now = await self._reader.repository()
        if cause := refusal(write, Target(now.full_name, now.private, now.default_branch), self._job.scope):
            raise _Withheld(cause)
        await store.run(outbox.begin, write)
        try:
            landed = await self._send(now)
        except Unavailable as error:
            if not error.maybe_applied:
                await store.run(outbox.requeue, write)
            raise
        await store.run(_complete, write, landed)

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
                    await self._wiring.store.run(settings.forget, _notices_key(self._write))
                return await self._writer.open_issue(texts.NOTICES_TITLE, self._marked(body))
            case PullRequest() as request:
                return await self._push_and_open(request, repository)

    async def _push_and_open(self, request: PullRequest, repository: Repository) -> Pull:
        """Safe to repeat: the push changes nothing, and GitHub allows a branch one open pull request."""
        assert self._write.worker
        pulls = await self._reader.pulls_from(repository.full_name.partition("/")[0], request.branch).all()
        is_own = names.is_own_branch(self._write.worker, request.branch)
        if not is_own and all(pull.state != "open" for pull in pulls):
            raise _Withheld(texts.PULL_CLOSED)
        outgoing = BareRepo(self._wiring.state.outgoing(self._write.worker))
        push = partial(outgoing.push, commit=request.commit, branch=request.branch)
        await over_git(self._wiring.github, self._job.repo.installation, repository.full_name, push)

        body = self._marked(request.body)
        for pull in pulls:
            is_bots = pull.author_id == self._job.who.bot_id
            if self._is_marked(pull) or (pull.state == "open" and not is_bots):
                return pull  # someone else's pull request keeps its own title and description
            if pull.state == "open":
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

    async def _find_landed(self) -> Post | None:
        """After a lost reply, a comment counts as unsent only if it stays absent for the settling time."""
        if not isinstance(self._write.content, Comment | Notice):
            return None
        if found := await self._find_marked():
            return found
        await anyio.sleep(SETTLE_SECONDS)
        return await self._find_marked()

    async def _find_marked(self) -> Post | None:
        posts: list[Post] = []
        with ignoring_gone():
            if self._job.number is None:
                posts += await self._reader.issues_by(f"{self._job.who.bot_slug}[bot]").all()
            else:
                posts += await self._reader.comments_on(self._job.number).all()
        return next(filter(self._is_marked, posts), None)

    def _marked(self, body: str) -> str:
        return f"{body}\n\n{self._write.marker}"

    def _is_marked(self, post: Post) -> bool:
        return post.author_id == self._job.who.bot_id and self._write.marker in (post.body or "")


def _notices_key(write: Write) -> str:
    return f"notices issue in {write.thread.repo_id}"


def _next_job(tx: Transaction, lane: Lane) -> _Job | None:
    queued = outbox.first_two(tx, lane)
    if not queued:
        return None
    write, thread = queued[0], lane.thread
    obsolete = None
    if write.needs is not None and outbox.get(tx, write.needs).state is not WriteState.DONE:
        obsolete = texts.ANSWER_NOT_POSTED
    elif lane.pushes and len(queued) > 1 and write.state is WriteState.SENDING:
        obsolete = texts.SUPERSEDED  # or a push that GitHub can never take would block the one that mends it
    return _Job(
        write=write,
        repo=repos.get(tx, thread.repo_id),
        who=pins.identity(tx),
        scope=workers.scope(tx, write.worker) if write.worker else None,
        number=settings.get(tx, _notices_key(write), int)
        if isinstance(write.content, Notice)
        else thread.number,
        obsolete=obsolete,
    )


def _complete(tx: Transaction, write: Write, landed: Post | None) -> None:
    outbox.complete(tx, write, landed.html_url if landed else None, landed.node_id if landed else None)
    if isinstance(landed, Pull):
        workers.add_thread(tx, Thread(write.thread.repo_id, landed.number), True, write.worker)
    if isinstance(landed, Issue):
        settings.put(tx, _notices_key(write), landed.number)


def _refuse(tx: Transaction, write: Write, cause: str) -> None:
    """A turn that is still running reports the refusal in its answer. Otherwise the control repo is told."""
    outbox.refuse(tx, write, cause)
    if isinstance(write.content, Comment | PullRequest) and not directives.is_running(tx, write.directive_id):
        thread = repos.label(tx, write.thread)
        notice = texts.NOT_POSTED.format(thread=f"`{thread}`", cause=cause[:500], draft=write.content.body)
        outbox.add_notice(tx, notice, key=f"refused {write.id}")
