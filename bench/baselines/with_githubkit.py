from collections.abc import Callable
from datetime import UTC, datetime, timedelta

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
        for comment in rest.paginate(
            rest.issues.list_comments_for_repo, owner=owner, repo=repo, since=cursor
        ):
            if comment.user and comment.user.id == orders.operator_id and comment.id not in seen:
                seen.add(comment.id)
                if github.graphql(VET, {"id": comment.node_id})["nodes"][0]["lastEditedAt"] is None:
                    rest.reactions.create_for_issue_comment(owner, repo, comment.id, content="eyes")

    return poll


run(connect)
