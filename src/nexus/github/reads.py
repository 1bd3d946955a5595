"""Reads within one repo."""

from typing import TypeVar
from urllib.parse import urlencode

from nexus.github.client import Client
from nexus.github.errors import Broken, Refused, Unreadable, ignoring_gone
from nexus.github.listing import Feed, Listing, since_filter
from nexus.github.payloads import Commit, Dated, Issue, IssueComment, Note, Pull, Repository, Review
from nexus.model import Repo

T = TypeVar("T")
D = TypeVar("D", bound=Dated)


class RepoReader:
    def __init__(self, client: Client, repo: Repo) -> None:
        self._client = client
        self._repo = repo

    async def repository(self, max_age: float = 0) -> Repository:
        """Under the name that it has now, even if another repo has taken the old one."""
        for path in (f"/repos/{self._repo.name}", f"/repositories/{self._repo.id}"):
            try:
                with ignoring_gone():
                    found = await self._client.get_again(self._repo.installation, path, Repository, max_age)
                    if found.id == self._repo.id:
                        return found
            except Unreadable as error:
                raise Broken(str(error)) from None  # nothing in the repo can go on without it
        raise Refused(404, f"{self._repo.name} is gone, or the App may no longer see it")

    async def issue(self, number: int) -> Issue:
        return await self._get(f"/issues/{number}", Issue)

    async def pull(self, number: int) -> Pull:
        return await self._get(f"/pulls/{number}", Pull)

    def issues(self) -> Feed[Issue]:
        """Pull requests too. Any comment or review moves its thread to the front."""
        return self._feed("/issues?state=all", Issue, None)

    def comments(self, by: int) -> Feed[IssueComment]:
        return self._feed("/issues/comments", IssueComment, by)

    def notes(self, by: int) -> Feed[Note]:
        return self._feed("/pulls/comments", Note, by)

    def issues_by(self, login: str) -> Listing[Issue]:
        return self._list(f"/issues?{urlencode({'state': 'all', 'creator': login})}", Issue)

    def comments_on(self, number: int, since: int = 0) -> Listing[IssueComment]:
        query = f"?{since_filter(since)}" if since > 0 else ""
        return self._list(f"/issues/{number}/comments{query}", IssueComment)

    def reviews_on(self, number: int) -> Listing[Review]:
        return self._list(f"/pulls/{number}/reviews", Review)

    def notes_on(self, number: int) -> Listing[Note]:
        return self._list(f"/pulls/{number}/comments", Note)

    def pulls_from(self, owner: str, branch: str) -> Listing[Pull]:
        return self._list(f"/pulls?{urlencode({'state': 'all', 'head': f'{owner}:{branch}'})}", Pull)

    async def commits_to(self, path: str) -> list[str]:
        """On the default branch, newest first."""
        try:
            return [
                commit.sha
                for commit in await self._list(f"/commits?{urlencode({'path': path})}", Commit).all()
            ]
        except Refused as error:
            if error.status != 409:  # the repo is empty
                raise
            return []

    async def _get(self, path: str, shape: type[T]) -> T:
        return await self._client.get(self._repo.installation, f"/repos/{self._repo.name}{path}", shape)

    def _feed(self, path: str, shape: type[D], only_by: int | None) -> Feed[D]:
        return Feed(self._client, self._repo.installation, f"/repos/{self._repo.name}{path}", shape, only_by)

    def _list(self, path: str, shape: type[T]) -> Listing[T]:
        return Listing(self._client, self._repo.installation, f"/repos/{self._repo.name}{path}", shape)
