"""One look at many repos: when an issue, and a pull request, last changed in each."""

from collections.abc import Sequence

from msgspec import Struct

from nexus.github.client import Client
from nexus.github.payloads import Time, seconds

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


class _Nodes(Struct):
    nodes: list[_Repository | None]


async def glance(client: Client, installation: int, node_ids: Sequence[str]) -> dict[str, Newest]:
    """By node id. A repo that is gone, or that the App may not see, is left out."""
    reply = await client.graphql(installation, GLANCE, {"ids": node_ids}, _Nodes, is_poll=True)
    return {repo.id: (repo.issues.newest, repo.pull_requests.newest) for repo in reply.nodes if repo}
