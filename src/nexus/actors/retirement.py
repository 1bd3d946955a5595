"""Closing a worker's thread retires it. Only the operator's closing ends work that is under way."""

from contextlib import suppress
from functools import partial

from nexus import texts
from nexus.actors.patience import persist
from nexus.actors.wiring import Wiring
from nexus.github.errors import GitHubError
from nexus.github.payloads import seconds
from nexus.github.reads import RepoReader
from nexus.model import Directive
from nexus.store import Transaction, directives, pins, repos, stops, workers

_WITH_COMMENT_SECONDS = 2  # "Close with comment" still gets its answer


async def end_work_on_closed_threads(wiring: Wiring) -> None:
    overtaken = await wiring.store.run(directives.overtaken_by_closing)
    for name in dict.fromkeys(directive.worker or "" for directive in overtaken):
        thread = (await wiring.store.run(workers.get, name)).thread
        reader = RepoReader(wiring.github, await wiring.store.run(repos.get, thread.repo_id))
        with suppress(GitHubError):  # then nothing shows that it was the operator
            issue = await persist(wiring.alerts, "janitor", name, partial(reader.issue, thread.number))
            if issue.closed_by and issue.closed_at:
                await wiring.store.run(_end, name, issue.closed_by.id, seconds(issue.closed_at))


def _end(tx: Transaction, name: str, closed_by: int, closed_at: int) -> None:
    def is_older(directive: Directive) -> bool:
        return directive.worker == name and directive.request.written[0] < closed_at - _WITH_COMMENT_SECONDS

    older = list(filter(is_older, directives.overtaken_by_closing(tx)))
    if older and closed_by == pins.identity(tx).operator_id:
        stops.stop_worker(tx, name, older, texts.CLOSED_BY_OPERATOR)
