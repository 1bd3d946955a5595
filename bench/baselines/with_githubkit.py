from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from githubkit import AppInstallationAuthStrategy, GitHub

from bench.baselines.loop import VET, Orders, run


def connect(orders: Orders) -> Callable[[str], None]:
    auth = AppInstallationAuthStrategy(str(orders.app_id), orders.key, orders.installation)
    # Its HTTP cache would serve polls a minute stale. Entered, it keeps its connection.
    github = GitHub(auth, base_url=orders.api_url, http_cache=False).__enter__()
    rest, start = github.rest, datetime.fromtimestamp(orders.since, UTC)
    etags: dict[str, str] = {}
    cursors: dict[str, datetime] = {}
    seen: set[int] = set()

    def poll(name: str) -> None:
        owner, repo = name.split("/")
        headers = {"If-None-Match": etags[name]} if name in etags else {}
        response = rest.issues.list_for_repo(owner, repo, state="all", sort="updated", headers=headers)
        if response.status_code == 304:
            return
        etags[name], cursor, issues = response.headers["etag"], cursors.get(name, start), response.parsed_data
        if not issues or issues[0].updated_at < cursor:
            return
        cursors[name] = issues[0].updated_at - timedelta(seconds=1)
        for comment_id, node_id in own_comments(owner=owner, repo=repo, since=cursor):
            if comment_id not in seen:
                seen.add(comment_id)
                if github.graphql(VET, {"id": node_id})["nodes"][0]["lastEditedAt"] is None:
                    rest.reactions.create_for_issue_comment(owner, repo, comment_id, content="eyes")

    def own_comments(**query: Any) -> Iterator[tuple[int, str]]:
        listing, own = rest.issues.list_comments_for_repo, orders.operator_id
        if orders.raw:
            found = rest.paginate(listing, map_func=lambda response: response.json(), **query)
            return ((c["id"], c["node_id"]) for c in found if c["user"] and c["user"]["id"] == own)
        return ((c.id, c.node_id) for c in rest.paginate(listing, **query) if c.user and c.user.id == own)

    return poll


run(connect)
