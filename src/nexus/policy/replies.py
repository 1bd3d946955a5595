"""The comments that nexus composes."""

import re
from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from nexus import texts
from nexus.model import Comment, PullRequest, Write, WriteState
from nexus.policy.markdown import code_block, code_span, sealed

MAX_BODY_CHARACTERS = 60_000  # GitHub takes 65,536; the rest is room for findings and the marker
_MAX_FINDINGS = 8
_MAX_DETAIL_CHARACTERS = 400
_MAX_STATUS_ROWS = 50
_LONG_FENCE = re.compile(r"(`{200}|~{200})[`~]+")  # closing it would take as much room again


class WorkerStatus(Struct, frozen=True):
    name: str
    state: str
    thread: str
    agent: str
    branch: str | None
    waiting: int


class Leftovers(Struct, frozen=True):
    """What a turn left in the clone without publishing it."""

    commits: tuple[str, ...] = ()
    changed_files: int = 0
    unreadable: str | None = None


def failure(cause: str) -> str:
    return texts.TURN_FAILED.format(cause=code_block(cause))


def findings(writes: Sequence[Write], leftovers: Leftovers | None) -> list[str]:
    """What nexus itself saw of a turn, whatever the agent claims. `leftovers` is None without a clone."""
    lines = []
    pushed = False
    for write in writes:
        content = write.content
        if write.state is WriteState.REFUSED and isinstance(content, Comment | PullRequest):
            what = "comment" if isinstance(content, Comment) else "pull request"
            lines.append(texts.WRITE_REFUSED.format(what=what, cause=_detail(write.cause or "")))
        elif isinstance(content, PullRequest):
            pushed = True
            template = texts.PUBLISHED if write.state is WriteState.DONE else texts.PUBLISH_QUEUED
            lines.append(template.format(commit=content.commit[:7], url=write.url))
    lines = list(dict.fromkeys(lines))[-_MAX_FINDINGS:]
    if leftovers is None:
        return lines
    if not pushed:
        lines.append(texts.NOTHING_PUSHED)
    if leftovers.commits:
        lines.append(texts.UNPUBLISHED.format(commits=_detail("; ".join(leftovers.commits))))
    if leftovers.changed_files:
        lines.append(texts.UNCOMMITTED.format(count=leftovers.changed_files))
    if leftovers.unreadable:
        lines.append(texts.CLONE_UNREADABLE.format(cause=_detail(leftovers.unreadable)))
    return lines


def answer(worker: str, text: str, checked: Sequence[str]) -> str:
    text = _LONG_FENCE.sub(r"\1", text).strip() or texts.NO_ANSWER
    parts = [sealed(text[:MAX_BODY_CHARACTERS])]
    if len(text) > MAX_BODY_CHARACTERS:
        parts.append(texts.ANSWER_CUT.format(worker=worker))
    if checked:
        parts.append(texts.FINDINGS.format(worker=worker) + "\n".join(f"- {line}" for line in checked))
    return "\n\n".join(parts)


def status(workers: Sequence[WorkerStatus]) -> str:
    counts = Counter(worker.state for worker in workers)
    summary = texts.STATUS.format(working=counts["working"], waiting=counts["waiting"], idle=counts["idle"])
    busy = [worker for worker in workers if worker.state != "idle"][:_MAX_STATUS_ROWS]
    rows = [f"| {worker.name} | {worker.state} | `{worker.thread}` |" for worker in busy]
    return "\n".join([summary, "", texts.STATUS_TABLE, *rows]) if rows else summary


def _detail(text: str) -> str:
    return code_span(text if len(text) <= _MAX_DETAIL_CHARACTERS else f"{text[:_MAX_DETAIL_CHARACTERS]}…")
