"""The stand-in under GitHub's conditions in this process, and one contender in another."""

import json
import re
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from bench.figures import Figure
from nexus.sim.limits import ONE_ENDPOINT, Conditions
from nexus.sim.rig import Rig, command
from nexus.sim.server import Reply, Request
from nexus.sim.world import Post, Repo

NEXUS, BASELINES = "nexus", ("githubkit", "PyGithub")
CONTENDERS = (NEXUS, *BASELINES)
MODEL_KEY = "sk-ant-dummy-key-for-the-loopback-model"
HALF_THE_REQUESTS_A_SECOND = 7.5
_BENCH = Path(__file__).parent


class Stage(Rig):
    def __init__(self, folder: Path, repos: int, conditions: Conditions) -> None:
        super().__init__(folder)
        self.conditions = conditions
        self.colleague = self.world.account("colleague")
        self.repos = [self.world.create_repo(f"operator/repo-{number}") for number in range(repos)]
        self.threads = {repo: self.thread(repo, age=86_400) for repo in (self.control, *self.repos)}
        self.acknowledged: dict[int, float] = {}  # when each comment got its 👀
        self.counts: Counter[str] = Counter()
        self.contender = NEXUS
        self.on_poll: Callable[[], object] = lambda: None
        self.github.faults += [self._count, conditions]  # the first is the nearest to the stand-in
        self.config["github"]["repos"] = ["operator/*"]
        self.config["limits"] = {"min_free_mb": 1, "daily_usd": 10_000}
        agent = {"kind": "claude", "program": str(_BENCH / "agent.py"), "api_url": self.github.url}
        self.config["agents"] = {"claude": agent}
        self.env["ANTHROPIC_API_KEY"] = MODEL_KEY

    def lift_limits(self) -> None:
        """A server without limits, and nexus set up for one."""
        self.conditions.enforce, self.github.hourly_quota = False, 10**9
        self.config["github"]["pace"] = False

    def enter(
        self,
        contender: str,
        interval: float | None = None,
        since: int = 0,
        threads: int = 10,
        raw: bool = False,
    ) -> None:
        """Launch it. A baseline polls each repo once a second, or as often as half the limit allows."""
        self.contender = contender
        if contender == NEXUS:
            self.launch()
            return
        assert self.control.installation
        names = [repo.full_name for repo in self.threads]
        orders = {
            "api_url": self.github.api_url,
            "app_id": self.world.app_id,
            "key_file": str(self.key_file),
            "installation": self.control.installation.id,
            "operator_id": self.operator.id,
            "repos": names,
            "since": since or self.world.now(),
            "interval": max(1, len(names) / HALF_THE_REQUESTS_A_SECOND) if interval is None else interval,
            "threads": threads,
            "raw": raw,
        }
        argv = [sys.executable, "-m", f"bench.baselines.with_{contender.lower()}", json.dumps(orders)]
        with self.output.open("ab") as output:
            self.daemon = subprocess.Popen(argv, env={}, cwd=_BENCH.parent, stdout=output, stderr=output)

    def begin(self, contender: str, **options: Any) -> None:
        """Launch it, and wait until it is polling."""
        if contender == NEXUS:
            self.start(seconds=300)
        else:
            self.enter(contender, **options)
            self.wait(lambda: self.counts["polls"] >= min(len(self.threads), 20))

    def thread(self, repo: Repo, age: int = 0) -> Post:
        thread = self.world.open_issue(repo, self.colleague, "A thread", "Its opening post.")
        thread.created_at = thread.updated_at = thread.created_at - age
        return thread

    def say(self, thread: Post, *steps: list[Any]) -> Post:
        """A request for bench/agent.py."""
        return self.world.comment(thread, self.operator, f"@{self.world.app_slug}\n{json.dumps(steps)}")

    def ask(self, thread: Post, *steps: list[Any]) -> dict[str, Any]:
        """Wait for the answer, and return the agent's record of the turn."""
        asked = self.say(thread, *steps)
        self.wait(lambda: (self.world.bot, "rocket") in asked.reactions, 300)
        if self.events("wrap-up")[-1]["outcome"] != "done":
            raise RuntimeError(f"the turn failed: {thread.children[-1].body}")
        name = "coordinator" if "nexus:overview" in thread.labels else f"{thread.repo.name}-{thread.number}"
        turns = (self.state.worker(name) / "home" / "turns.jsonl").read_text().splitlines()
        return dict(json.loads(turns[-1]))

    def timed(self, thread: Post, *steps: list[Any], outcome: str = "done") -> float:
        """The last step of a turn."""
        turn = self.ask(thread, *steps)
        if not turn["outcome"].startswith(outcome):
            raise RuntimeError(f"{steps[-1]} was not {outcome}: {turn['outcome']}")
        return float(turn["seconds"])

    def events(self, event: str) -> list[dict[str, Any]]:
        lines = self.state.action_log.read_text().split("\n")[:-1] if self.state.action_log.exists() else []
        return [json.loads(line) for line in lines if f'"event":"{event}"' in line]

    def time_cli(self, *arguments: str) -> float:
        began = time.perf_counter()
        subprocess.run([command("nexus"), *arguments], env=self.env, check=True, capture_output=True)
        return time.perf_counter() - began

    def use_of_limits(self) -> list[Figure]:
        """Every run gives these, and the report keeps the worst."""
        peaks, name = self.conditions.peaks, "Under load"
        return [
            Figure(f"{name}: reads of one endpoint a minute", self.contender, peaks[ONE_ENDPOINT], 450),
            Figure(
                f"{name}: GraphQL seconds a minute, with vetting",
                self.contender,
                peaks["seconds of GraphQL work a minute"],
            ),
            Figure(
                f"{name}: requests refused by a secondary limit", self.contender, self.conditions.refusals, 0
            ),
        ]

    def cpu_seconds(self) -> float:
        """Of all the contender's threads, without its children."""
        assert self.daemon
        return time.clock_gettime(~self.daemon.pid << 3 | 2)  # as clock_getcpuclockid(3) makes it

    def megabytes(self, field: str = "VmRSS") -> float:
        assert self.daemon
        found = re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{self.daemon.pid}/status").read_text())
        assert found
        return int(found[1]) * 1024 / 10**6

    def _count(self, request: Request, serve: Callable[[], Reply | None]) -> Reply | None:
        if is_poll := request.method == "GET" and request.path.endswith("/issues"):
            self.on_poll()
        reply = serve()
        self.github.log.clear()
        self.counts["polls"] += is_poll
        self.counts["unchanged polls"] += is_poll and reply is not None and reply.status == 304
        self.counts["queries"] += request.path == "/graphql"
        reaction = re.search(r"/comments/(\d+)/reactions$", request.path)
        if reaction and reply and reply.status == 201 and request.json()["content"] == "eyes":
            self.acknowledged.setdefault(int(reaction[1]), time.monotonic())
        return reply


@contextmanager
def staged(repos: int, conditions: Conditions | None = None) -> Iterator[Stage]:
    """With that many repos beside the control repo. A run with a crash is no measurement."""
    with (
        TemporaryDirectory(prefix="nexus-bench-") as folder,
        Stage(Path(folder), repos, conditions or Conditions()) as stage,
    ):
        yield stage
        if "Traceback" in (printed := stage.output.read_text()) or " crashed: " in printed:
            raise RuntimeError(f"it printed:\n{printed}")
