"""What the baselines share: their orders, and the threads that take the repos in turn.

Each does less than nexus: it keeps nothing on disk, reads no reviews or context, and runs no agent.
"""

import json
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from threading import Thread

VET = """query($id: ID!) { nodes(ids: [$id]) { ... on Comment {
  body lastEditedAt userContentEdits(first: 100) { nodes { editor { login } } }
} } }"""


@dataclass
class Orders:
    api_url: str
    app_id: int
    key_file: str
    installation: int
    operator_id: int
    repos: list[str]
    since: int
    interval: float  # between two polls of one repo
    threads: int
    raw: bool  # read the comments as plain JSON, without the library's objects

    @property
    def key(self) -> str:
        return Path(self.key_file).read_text()


def run(connect: Callable[[Orders], Callable[[str], None]]) -> None:
    """`connect` gives each thread a client of its own, as a function that polls one repo."""
    orders = Orders(**json.loads(sys.argv[1]))
    began, step = time.monotonic(), orders.interval / len(orders.repos)

    def work(first: int) -> None:
        poll, due = connect(orders), began + first * step
        own = orders.repos[first :: orders.threads]
        for name in cycle(own):
            if (wait := due - time.monotonic()) > 0:
                time.sleep(wait)
            poll(name)
            due = max(due + orders.interval / len(own), time.monotonic())

    for first in range(min(orders.threads, len(orders.repos))):
        Thread(target=work, args=[first]).start()
