"""Reads within one repo."""

from datetime import UTC, datetime
from typing import TypeVar
from urllib.parse import urlencode

from nexus.github.client import Client, Listing
from nexus.github.errors import Broken, Refused, Unreadable
from nexus.github.payloads import Issue, IssueComment, Note, Pull, Repository, Review
from nexus.model import Repo

T = TypeVar("T")

# Oldest-first would hide new items on a later page behind an unchanged first one.
_NEWEST_FIRST = "sort=updated&direction=desc"


class RepoReader:
    def __init__(self, client: Client, repo: Repo) -> None:
        self._client = client
        self._repo = repo

    async def repository(self) -> Repository:
        try:
            found = await self._get("", Repository)
        except Unreadable as error:
            raise Broken(str(error)) from None  # nothing in the repo can go on without it
        if found.id != self._repo.id:
            raise Refused(404, f"{self._repo.name} is now another repo")
        return found

    async def issue(self, number: int) -> Issue:
        return await self._get(f"/issues/{number}", Issue)

    async def pull(self, number: int) -> Pull:
        return await self._get(f"/pulls/{number}", Pull)

    def issues(self) -> Listing[Issue]:
        """Pull requests too. Any comment or review moves its thread to the front."""
        return self._list(f"/issues?state=all&{_NEWEST_FIRST}", Issue)

    def comments(self) -> Listing[IssueComment]:
        return self._list(f"/issues/comments?{_NEWEST_FIRST}", IssueComment)

    def notes(self) -> Listing[Note]:
        return self._list(f"/pulls/comments?{_NEWEST_FIRST}", Note)

    def issues_by(self, login: str) -> Listing[Issue]:
        return self._list(f"/issues?{urlencode({'state': 'all', 'creator': login})}", Issue)

    def comments_on(self, number: int, since: int = 0) -> Listing[IssueComment]:
        query = f"?since={datetime.fromtimestamp(since, UTC):%Y-%m-%dT%H:%M:%SZ}" if since > 0 else ""
        return self._list(f"/issues/{number}/comments{query}", IssueComment)

    def reviews_on(self, number: int) -> Listing[Review]:
        return self._list(f"/pulls/{number}/reviews", Review)

    def notes_on(self, number: int) -> Listing[Note]:
        return self._list(f"/pulls/{number}/comments", Note)

    def pulls_from(self, owner: str, branch: str) -> Listing[Pull]:
        return self._list(f"/pulls?{urlencode({'state': 'all', 'head': f'{owner}:{branch}'})}", Pull)

    async def _get(self, path: str, shape: type[T]) -> T:
        return await self._client.get(self._repo.installation, f"/repos/{self._repo.name}{path}", shape)

    def _list(self, path: str, shape: type[T]) -> Listing[T]:
        return Listing(self._client, self._repo.installation, f"/repos/{self._repo.name}{path}", shape)
