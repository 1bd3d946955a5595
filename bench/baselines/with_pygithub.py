from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from github import Auth, Github

from bench.baselines.loop import VET, Orders, run


def connect(orders: Orders) -> Callable[[str], None]:
    github = Github(
        auth=Auth.AppAuth(str(orders.app_id), orders.key).get_installation_auth(orders.installation),
        base_url=orders.api_url,
        per_page=100,
        lazy=True,
        seconds_between_requests=0,
        seconds_between_writes=0,
    )
    start = datetime.fromtimestamp(orders.since, UTC)
    etags: dict[str, str] = {}
    cursors: dict[str, datetime] = {}
    seen: set[int] = set()

    def poll(name: str) -> None:
        # Its lists cannot be asked for conditionally, so this goes through its requester.
        headers, issues = github.requester.requestJsonAndCheck(
            "GET",
            f"/repos/{name}/issues",
            {"state": "all", "sort": "updated"},
            {"If-None-Match": etags[name]} if name in etags else {},
        )
        etags[name], cursor = headers["etag"], cursors.get(name, start)
        if not issues or (newest := datetime.fromisoformat(issues[0]["updated_at"])) < cursor:
            return
        cursors[name] = newest - timedelta(seconds=1)
        for comment in github.get_repo(name).get_issues_comments(since=cursor):
            if comment.user and comment.user.id == orders.operator_id and comment.id not in seen:
                seen.add(comment.id)
                _, vetted = github.requester.graphql_query(VET, {"id": comment.node_id})
                if vetted["data"]["nodes"][0]["lastEditedAt"] is None:
                    comment.create_reaction("eyes")

    return poll


run(connect)
