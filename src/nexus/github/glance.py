"""One query about many repos: when each last changed, and who wrote there last."""

from collections.abc import Iterator, Sequence
from typing import Generic, TypeVar

from msgspec import Struct

from nexus.github.client import Client
from nexus.github.payloads import Time, seconds

T = TypeVar("T")

GLANCE = """
query Glance($ids: [ID!]!) {
  nodes(ids: $ids) {
    ... on Repository {
      id
      issues(first: 1, orderBy: {field: UPDATED_AT, direction: DESC}) { nodes { updatedAt } }
      pullRequests(first: 1, orderBy: {field: UPDATED_AT, direction: DESC}) { nodes { updatedAt } }
    }
  }
}
"""

PEEK = """
query Peek($ids: [ID!]!) {
  nodes(ids: $ids) {
    ... on Repository {
      id
      issues(first: 3, orderBy: {field: UPDATED_AT, direction: DESC}) {
        nodes { ...By at: createdAt comments(last: 10) { nodes { ...By at: updatedAt } } }
      }
      pullRequests(first: 3, orderBy: {field: UPDATED_AT, direction: DESC}) {
        nodes {
          ...By
          at: createdAt
          comments(last: 10) { nodes { ...By at: updatedAt } }
          reviews(last: 10) { nodes { ...By at: submittedAt } }
        }
      }
    }
  }
}
fragment By on Comment { author { ... on User { databaseId } } }
"""

Newest = tuple[int, int]  # 0 where there is none


class _Thread(Struct, rename="camel"):
    updated_at: Time


class _Threads(Struct):
    nodes: list[_Thread]

    @property
    def newest(self) -> int:
        return seconds(self.nodes[0].updated_at) if self.nodes else 0


class _Repository(Struct, rename="camel"):
    id: str
    issues: _Threads
    pull_requests: _Threads


class _Nodes(Struct, Generic[T]):
    nodes: list[T | None]


async def glance(client: Client, installation: int, node_ids: Sequence[str]) -> dict[str, Newest]:
    """By node id. A repo that is gone, or that the App may not see, is left out."""
    reply = await client.graphql(installation, GLANCE, {"ids": node_ids}, _Nodes[_Repository], is_poll=True)
    return {repo.id: (repo.issues.newest, repo.pull_requests.newest) for repo in reply.nodes if repo}


class _Author(Struct, rename="camel"):
    database_id: int | None = None


class _Text(Struct):
    author: _Author | None
    at: Time | None
    comments: "_Texts | None" = None
    reviews: "_Texts | None" = None


class _Texts(Struct):
    nodes: list[_Text | None]


class _Peeked(Struct, rename="camel"):
    id: str
    issues: _Texts
    pull_requests: _Texts


async def peek(client: Client, installation: int, node_ids: Sequence[str], author_id: int) -> dict[str, int]:
    """By node id, when that author last wrote, as far as the ends of its newest threads show."""

    def times(*lists: _Texts | None) -> Iterator[int]:
        for text in (text for texts in lists if texts for text in texts.nodes if text):
            if text.at and text.author and text.author.database_id == author_id:
                yield seconds(text.at)
            yield from times(text.comments, text.reviews)

    reply = await client.graphql(installation, PEEK, {"ids": node_ids}, _Nodes[_Peeked], is_poll=True)
    return {repo.id: max(times(repo.issues, repo.pull_requests), default=0) for repo in reply.nodes if repo}
