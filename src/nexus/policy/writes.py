"""Whether a write may be sent."""

from msgspec import Struct

from nexus import texts
from nexus.model import PullRequest, Thread, Write


class Target(Struct, frozen=True):
    """The repo, as read just before sending."""

    name: str
    private: bool
    default_branch: str


class Scope(Struct, frozen=True):
    """Where a worker may write."""

    project_repo_id: int | None
    threads: frozenset[Thread]


def refusal(write: Write, target: Target, scope: Scope | None) -> str | None:
    """Why `write` must not be sent, if so. `scope` is None for nexus's own writes."""
    if not target.private:
        return texts.NOT_PRIVATE.format(repo=target.name)
    if isinstance(write.content, PullRequest) and write.content.branch == target.default_branch:
        return texts.DEFAULT_BRANCH
    if scope is None or write.thread.repo_id == scope.project_repo_id:
        return None
    if write.thread in scope.threads and not isinstance(write.content, PullRequest):
        return None
    return texts.OUT_OF_SCOPE.format(thread=f"{target.name}#{write.thread.number}")
