"""Whole threads and searches, through GraphQL.

A query costs about one point however long the thread is, says which comments are hidden, follows no moved
issue into another repo, and leaves REST's search limit alone.
"""

from collections.abc import Sequence

from msgspec import Struct, field

from nexus.github.client import Client
from nexus.github.graph import WHO, Many, Who
from nexus.github.payloads import Time
from nexus.model import Repo

CHANGES_READ = 50  # the newest edits of an opening post, and as many renames

_FRAGMENTS = (
    """
fragment Said on Comment {
  id body createdAt lastEditedAt author { ...Who } editor { ...Who } ... on Minimizable { isMinimized }
}
fragment IssueHead on Issue {
  ...Said number title issueState: state repository { databaseId } labels(first: 30) { nodes { name } }
  renames: timelineItems(last: 50, itemTypes: [RENAMED_TITLE_EVENT]) { nodes { ...Rename } }
}
fragment PullHead on PullRequest {
  ...Said number title pullState: state repository { databaseId } labels(first: 30) { nodes { name } }
  isDraft headRefName baseRefName
  renames: timelineItems(last: 50, itemTypes: [RENAMED_TITLE_EVENT]) { nodes { ...Rename } }
}
fragment Rename on RenamedTitleEvent { at: createdAt by: actor { ...Who } }
"""
    + WHO
)
THREAD = (
    """
query Thread($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) {
    thread: issueOrPullRequest(number: $number) {
      ... on Comment { edits: userContentEdits(first: 50) { nodes { at: editedAt by: editor { ...Who } } } }
      ... on Issue { ...IssueHead comments(last: 100) { totalCount nodes { ...Said } } }
      ... on PullRequest {
        ...PullHead
        comments(last: 100) { totalCount nodes { ...Said } }
        reviews(last: 100) {
          totalCount
          nodes {
            ...Said state submittedAt
            comments(first: 50) { totalCount nodes { ...Said path line originalLine replyTo { id } } }
          }
        }
      }
    }
  }
}"""
    + _FRAGMENTS
)
# Some tokens are refused a search that does not say which of the two kinds it wants.
SEARCH = (
    """
query Search($issues: String!, $pulls: String!) {
  issues: search(query: $issues, type: ISSUE, first: 15) { nodes { ...IssueHead } }
  pulls: search(query: $pulls, type: ISSUE, first: 15) { nodes { ...PullHead } }
}"""
    + _FRAGMENTS
)
RENDERED = "query Rendered($ids: [ID!]!) { nodes(ids: $ids) { ... on Comment { bodyHTML } } }"


class Said(Struct, kw_only=True, rename="camel"):
    id: str
    body: str
    created_at: Time
    last_edited_at: Time | None = None
    author: Who | None = None
    editor: Who | None = None
    is_minimized: bool = False

    @property
    def author_id(self) -> int | None:
        return self.author.database_id if self.author else None


class InlineComment(Said, kw_only=True):
    path: str
    line: int | None = None
    original_line: int | None = None
    reply_to: dict[str, str] | None = None


class Review(Said, kw_only=True):
    state: str
    submitted_at: Time | None = None
    comments: Many[InlineComment] = field(default_factory=Many)


class Change(Struct):
    at: Time
    by: Who | None = None


class _Label(Struct):
    name: str


class _RepoId(Struct, rename="camel"):
    database_id: int | None = None


class Discussion(Said, kw_only=True):
    """An issue or a pull request. A search leaves out what was written on it."""

    number: int
    title: str
    repository: _RepoId
    issue_state: str = ""
    pull_state: str = ""
    is_draft: bool = False
    head_ref_name: str = ""
    base_ref_name: str = ""
    labels: Many[_Label] | None = None
    comments: Many[Said] = field(default_factory=Many)
    reviews: Many[Review] | None = None
    edits: Many[Change] | None = None
    renames: Many[Change] | None = None


class _Repository(Struct):
    thread: Discussion | None = None


class _ThreadReply(Struct):
    repository: _Repository | None = None


class _SearchReply(Struct):
    issues: Many[Discussion]
    pulls: Many[Discussion]


class _Rendered(Struct):
    html: str = field(default="", name="bodyHTML")


async def read_thread(client: Client, repo: Repo, number: int) -> Discussion | None:
    owner, _, name = repo.name.partition("/")
    variables = {"owner": owner, "name": name, "number": number}
    reply = await client.graphql(repo.installation, THREAD, variables, _ThreadReply)
    thread = reply.repository.thread if reply.repository else None
    return thread if thread and thread.repository.database_id == repo.id else None  # names change hands


async def search(client: Client, repo: Repo, terms: str) -> list[Discussion]:
    """Only those of `repo`, whatever GitHub makes of `terms`."""
    variables = {"issues": f"repo:{repo.name} is:issue {terms}", "pulls": f"repo:{repo.name} is:pr {terms}"}
    reply = await client.graphql(repo.installation, SEARCH, variables, _SearchReply)
    found = [*reply.issues.items, *reply.pulls.items]
    return [thread for thread in found if thread.repository.database_id == repo.id]


async def rendered(client: Client, installation: int, node_ids: Sequence[str]) -> str:
    """Those texts as HTML, in which the addresses of images and videos are signed for a few minutes."""
    reply = await client.graphql(installation, RENDERED, {"ids": node_ids[:100]}, Many[_Rendered])
    return "\n".join(node.html for node in reply.items)
