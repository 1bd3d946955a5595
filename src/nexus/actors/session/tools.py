"""What a worker may ask for. Each request becomes an outbox row; the publisher decides."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Annotated, TypeVar

import anyio
from msgspec import Meta, Struct

from nexus import texts
from nexus.actors.wiring import Wiring
from nexus.actors.workspace import Workspace
from nexus.model import Comment, Content, Directive, PullRequest, Thread, WriteState
from nexus.policy.replies import MAX_BODY_CHARACTERS
from nexus.sandbox.bubblewrap import SandboxError
from nexus.sandbox.git import GitError
from nexus.sandbox.mcp import Tool, ToolResult
from nexus.store import Transaction, directives, outbox, repos

A = TypeVar("A")

MAX_WRITES_PER_TURN = 30
_WAIT_SECONDS = 45


class CommentArguments(Struct, forbid_unknown_fields=True):
    body: Annotated[str, Meta(pattern=r"\S", max_length=MAX_BODY_CHARACTERS)]
    repo: str | None = None
    number: Annotated[int, Meta(ge=1, le=2**31)] | None = None


class PullRequestArguments(Struct, forbid_unknown_fields=True):
    title: Annotated[str, Meta(pattern=r"\S", max_length=256)]
    body: Annotated[str, Meta(max_length=MAX_BODY_CHARACTERS)]
    base: str | None = None
    draft: bool = False


class _Refusal(Exception):
    pass


class Toolbox:
    def __init__(self, wiring: Wiring, worker: str, workspace: Workspace) -> None:
        self._store = wiring.store
        self._worker = worker
        self._workspace = workspace
        self._directive: Directive | None = None
        self._exporting = anyio.Lock()
        self.tools = [
            Tool(name, description, arguments, partial(self._call, name, draft))
            for name, description, arguments, draft in (
                ("comment", texts.COMMENT_TOOL, CommentArguments, self._comment),
                ("open_pull_request", texts.PULL_REQUEST_TOOL, PullRequestArguments, self._pull_request),
            )
        ]

    @contextmanager
    def turn(self, directive: Directive) -> Iterator[None]:
        self._directive = directive
        try:
            yield
        finally:
            self._directive = None

    def in_turn(self) -> bool:
        return self._directive is not None

    async def _call(
        self, name: str, draft: Callable[[Directive, A], Awaitable[tuple[Thread, Content]]], arguments: A
    ) -> ToolResult:
        directive = self._directive
        try:
            if directive is None:
                raise _Refusal(texts.NO_TURN)
            thread, content = await draft(directive, arguments)
            write_id = await self._store.run(self._queue, name, directive, thread, content)
        except (_Refusal, SandboxError, GitError, OSError) as error:
            await self._store.run(
                Transaction.audit, self._worker, "tool-refused", tool=name, cause=str(error)[:500]
            )
            return ToolResult(texts.TOOL_REFUSED.format(cause=error), is_error=True)
        with anyio.move_on_after(_WAIT_SECONDS):
            write = await self._store.until(outbox.settled, write_id)
            if write.state is WriteState.DONE:
                return ToolResult(texts.TOOL_DONE.format(url=write.url))
            return ToolResult(texts.TOOL_REFUSED.format(cause=write.cause), is_error=True)
        return ToolResult(texts.TOOL_QUEUED)

    def _queue(
        self, tx: Transaction, name: str, directive: Directive, thread: Thread, content: Content
    ) -> int:
        if not directives.is_running(tx, directive.id):
            raise _Refusal(texts.NO_TURN)
        if (
            sum(write.worker is not None for write in outbox.of_directive(tx, directive.id))
            >= MAX_WRITES_PER_TURN
        ):
            raise _Refusal(texts.TOO_MANY_WRITES.format(limit=MAX_WRITES_PER_TURN))
        write_id = outbox.add(tx, thread, content, directive.id, self._worker, purpose=name)
        tx.audit(self._worker, "tool", tool=name, directive=directive.id, write=write_id)
        return write_id

    async def _comment(self, directive: Directive, arguments: CommentArguments) -> tuple[Thread, Content]:
        repo_id = directive.thread.repo_id
        if arguments.repo:
            repo = await self._store.run(repos.named, arguments.repo)
            if repo is None:
                raise _Refusal(texts.NOT_WATCHED.format(repo=arguments.repo))
            if repo.id != repo_id and arguments.number is None:
                raise _Refusal(texts.NUMBER_NEEDED)
            repo_id = repo.id
        return Thread(repo_id, arguments.number or directive.thread.number), Comment(arguments.body)

    async def _pull_request(
        self, directive: Directive, arguments: PullRequestArguments
    ) -> tuple[Thread, Content]:
        workspace = self._workspace
        if workspace.branch is None:
            raise _Refusal(texts.NO_CLONE)
        branches = await workspace.mirror.branches()
        base = arguments.base or workspace.default_branch
        if base not in branches:
            raise _Refusal(texts.NO_SUCH_BASE.format(base=base))
        async with self._exporting:
            commit = await workspace.clone.export_head()
        if await workspace.outgoing.is_ancestor(commit, branches[base]):
            raise _Refusal(texts.NOTHING_TO_PUBLISH.format(base=base))
        title = " ".join(arguments.title.split())
        request = PullRequest(
            commit, workspace.branch, title, arguments.body, arguments.base, arguments.draft
        )
        return directive.thread, request
