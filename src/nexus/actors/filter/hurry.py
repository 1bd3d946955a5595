"""A stop does not wait for its turn: it is carried out at once, and answered when its turn comes."""

from contextlib import suppress

import anyio

from nexus.actors.filter.reading import workers_named
from nexus.actors.patience import off_loop
from nexus.actors.wiring import Wiring
from nexus.github.errors import GitHubError, Unreadable
from nexus.github.evidence import read_evidence
from nexus.model import Candidate, Identity, Repo, Request
from nexus.policy.eligibility import Account, Evidence, stop_request
from nexus.store import Transaction, candidates, pins, repos, stops, workers

_VET_SECONDS = 1


async def hurry(wiring: Wiring, candidate: Candidate) -> None:
    who, repo, in_use = await wiring.store.run(_setting, candidate)
    node_id, evidence = candidate.subject.node_id, None
    with anyio.move_on_after(_VET_SECONDS), suppress(GitHubError):
        evidence = (await read_evidence(wiring.github, repo.installation, [node_id])).get(node_id)
    if evidence is None and candidate.unedited_body:
        # The dates could miss an edit within the same second. That is worth less than a stop that works.
        evidence = Evidence(body=candidate.unedited_body, author=Account(candidate.author_id, ""))
    request = None
    if evidence:
        named = await workers_named(wiring, candidate.thread, evidence.body, who)
        with suppress(Unreadable):
            request = await off_loop(stop_request, candidate, evidence, who, repo, in_use, named)
    await wiring.store.run(_obey, candidate, request)


def _setting(tx: Transaction, candidate: Candidate) -> tuple[Identity, Repo, bool]:
    thread = candidate.thread
    return pins.identity(tx), repos.get(tx, thread.repo_id), workers.knows_thread(tx, thread)


def _obey(tx: Transaction, candidate: Candidate, request: Request | None) -> None:
    if candidates.end_hurry(tx, candidate) and request:
        stops.obey(tx, candidate.thread, request)
