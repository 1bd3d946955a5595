"""A seeded fault campaign against the real daemon, judged from the stand-in's own record.

The seed fixes the directives, the kill points and the dice. How the processes interleave is not fixed.
"""

import json
import random
import re
import sys
import threading
import time
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from campaign import stopwatch
from nexus.sim.server import Reply
from nexus.sim.world import Post
from support.harness import PUBLISH, Harness, descendants, is_alive

STALL_SECONDS = 120
IN_FLIGHT = 40
FLAWS = ("lost", "doubled", "out of order", "writes not in the audit log", "orphans", "actor crashes")


@dataclass
class Asked:
    name: str
    comment: Post
    has_aside: bool
    has_commit: bool


class Weather:
    """The faults that every request is exposed to."""

    def __init__(self, nexus, seed, lag):
        self.nexus, self.dice, self.lag = nexus, random.Random(seed), lag
        self.counts, self.lock = Counter(), threading.Lock()
        self.lost_replies, self.limited_until = 0.04, 0
        self.on_write = None

    def stale_by(self):
        if self.dice.random() > 0.2:
            return 0
        self.counts["lagging reads"] += 1
        return self.dice.uniform(0, self.lag)

    def __call__(self, request, serve):
        is_write = request.method != "GET" and re.search("^/repos|receive-pack", request.path)
        with self.lock:
            roll, failure = self.dice.random(), self.dice.choice([500, 502, 503, None, None])
            if roll > 0.997 and time.time() > self.limited_until:
                self.limited_until = int(time.time()) + 2
                self.counts["rate limits"] += 1
            elif 0.9965 < roll <= 0.997:
                self.nexus.github.tokens.clear()
                self.counts["revoked tokens"] += 1
        if time.time() < self.limited_until and ".git/" not in request.path:
            return self.limit(request)
        if roll < 0.02:
            self.counts["5xx" if failure else "dropped requests"] += 1
            return failure and Reply(failure)
        reply = serve()
        if is_write and (on_write := self.on_write):
            on_write()
        if is_write and roll < 0.02 + self.lost_replies:
            self.counts["5xx after the write" if failure else "dropped replies"] += 1
            return failure and Reply(failure)
        return reply

    def limit(self, request):
        spent = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(self.limited_until)}
        if self.limited_until % 2:
            reply = Reply.of(
                {"message": "You have exceeded a secondary rate limit"}, self.dice.choice([403, 429])
            )
            reply.headers["Retry-After"] = "1"
        elif request.path == "/graphql":
            reply = Reply.of({"errors": [{"type": "RATE_LIMITED", "message": "API rate limit exceeded"}]})
            reply.headers |= spent
        else:
            reply = Reply.of({"message": "API rate limit exceeded"}, 403)
            reply.headers |= spent
        return reply


class Campaign:
    def __init__(self, nexus, seed, settle_seconds):
        self.nexus, self.dice = nexus, random.Random(seed)
        self.weather = Weather(nexus, seed, lag=min(3, settle_seconds * 0.8))
        self.asked, self.kills, self.orphans = [], 0, 0
        nexus.config["github"] |= {"poll_seconds": 0.2, "settle_seconds": settle_seconds}
        nexus.github.hourly_quota = 10**9
        nexus.app.git.git("config", "core.logAllRefUpdates", "always")

    def run(self, directives, threads, kills, progress=lambda done: None):
        nexus = self.nexus
        nexus.start()
        threads = [nexus.thread(nexus.app if number % 2 else nexus.control) for number in range(threads)]
        plan = [(self.dice.choice(threads), self.dice.random()) for _ in range(directives)]
        kill_points = sorted(self.dice.randrange(int(directives * 0.97)) for _ in range(kills))
        nexus.world.lag = self.weather.stale_by
        nexus.github.faults.append(self.weather)

        done, moved_at = 0, time.monotonic()
        while done < directives and time.monotonic() - moved_at < STALL_SECONDS:
            while len(self.asked) < min(directives, done + IN_FLIGHT):
                self.ask(*plan[len(self.asked)])
            if kill_points and done >= kill_points[0]:
                kill_points.pop(0)
                self.kill()
            time.sleep(0.02)
            assert nexus.daemon.poll() is None, nexus.output.read_text()
            answered = sum("rocket" in nexus.marks(asked.comment) for asked in self.asked)
            if answered > done:
                done, moved_at = answered, time.monotonic()
                progress(done)

        # A double may still be on its way.
        nexus.github.faults.clear()
        if done == directives:
            nexus.wait(nexus.is_settled, STALL_SECONDS)
        nexus.stop()
        return {"directives": directives, "SIGKILLs": self.kills, **self.weather.counts, **self.judge()}

    def ask(self, thread, roll):
        name = f"D{len(self.asked):05}"
        has_aside, has_commit = roll < 0.15, roll > 0.85 and thread.repo is self.nexus.app
        lines = [f"sh: sleep {roll / 4:.2f}"]
        if has_aside:
            lines.append(f'tool: comment {{"body": "aside {name}"}}')
        if has_commit:  # a command may run again, so this one is safe to repeat
            lines += [f"sh: touch {name} && git add {name} && git commit -qm {name} >/dev/null", PUBLISH]
        self.asked.append(
            Asked(name, self.nexus.say(thread, *lines, f"answer {name}"), has_aside, has_commit)
        )

    def kill(self):
        """At a random instant, or just as GitHub has taken a write; and now and then again as it starts."""
        reached, killed = threading.Event(), threading.Event()
        if self.dice.random() < 0.5:
            time.sleep(self.dice.uniform(0, 0.5))
        else:
            self.weather.on_write = lambda: (reached.set(), killed.wait(5))
            reached.wait(5)
            self.weather.on_write = None
        self.kill_now()
        killed.set()
        if self.dice.random() < 0.2:
            time.sleep(self.dice.uniform(0, 0.8))
            self.kill_now()

    def kill_now(self):
        processes = descendants(self.nexus.daemon.pid)
        self.nexus.kill()
        self.kills += 1
        deadline = time.monotonic() + 3
        while any(map(is_alive, processes)) and time.monotonic() < deadline:
            time.sleep(0.01)
        self.orphans += sum(map(is_alive, processes))
        self.nexus.launch()

    def judge(self):
        nexus, found = self.nexus, Counter(dict.fromkeys(FLAWS, 0))
        for thread in {asked.comment.thread for asked in self.asked}:
            own = [asked for asked in self.asked if asked.comment.thread is thread]
            wanted = [
                f"{kind} {asked.name}" for asked in own for kind in ["aside"] * asked.has_aside + ["answer"]
            ]
            posted = [label(reply) for reply in nexus.replies(thread)]
            compare(found, wanted, posted)
            found["lost"] += sum(sorted(nexus.marks(asked.comment)) != ["eyes", "rocket"] for asked in own)

            branch = f"nexus/app-{thread.number}"
            if commits := [asked.name for asked in own if asked.has_commit]:
                has_branch = nexus.app.git.tip(f"refs/heads/{branch}")
                log = has_branch and nexus.app.git.git("log", "--reverse", "--format=%s", f"main..{branch}")
                compare(found, commits, (log or "").split())
                compare(found, [branch], [pull.head for pull in nexus.pulls() if pull.head == branch])
        found["doubled"] += len(nexus.notices())  # nothing here calls for one
        found["writes not in the audit log"] = unrecorded(nexus)
        found["orphans"], found["actor crashes"] = self.orphans, len(nexus.events("crashed"))
        return found


def label(reply):
    found = re.search(r"\b(aside|answer) D\d+", reply)
    return found[0] if found else reply


def compare(found, wanted, posted):
    found["lost"] += (Counter(wanted) - Counter(posted)).total()
    found["doubled"] += (Counter(posted) - Counter(wanted)).total()
    places = [wanted.index(item) for item in dict.fromkeys(posted) if item in wanted]
    found["out of order"] += sum(later < earlier for earlier, later in pairwise(places))


def unrecorded(nexus):
    intents = [event["content"] for event in nexus.events("write-intent")]
    on_record = {
        *(event["url"] for event in nexus.events("write-done")),
        *(intent.get(field) for intent in intents for field in ("body", "commit")),
        *((intent["subject"]["id"], intent["content"]) for intent in intents if "subject" in intent),
    }
    posts = list(nexus.world.nodes.values())
    made = [(post.id, mark) for post in posts for mark in nexus.marks(post)]
    for post in posts:
        if post is nexus.overview:
            boards = (re.search(r"(?s):dashboard -->\n(.*)\n<!--", each.text) for each in post.edits)
            made += [nexus.url(post), *(board[1] for board in boards)]
        elif post.author is nexus.bot:
            made += [nexus.github.bodies.html_url(post), post.body.rpartition("\n\n<!-- nexus:write:")[0]]
    for pull in nexus.pulls():
        made += nexus.app.git.git("reflog", "--format=%H", f"refs/heads/{pull.head}").split()
    return sum(write not in on_record for write in made)


@click.command()
@click.option("--seed", default=1, show_default=True)
@click.option("--directives", default=1000, show_default=True)
@click.option("--threads", default=20, show_default=True)
@click.option("--kills", default=100, show_default=True, help="At least this many SIGKILLs.")
@click.option("--settle-seconds", default=10.0, show_default=True)
@click.option("--without-reconciliation", is_flag=True, help="Break the daemon, to show that this can fail.")
@click.option("--time-stops", is_flag=True, help="Instead, time how long a stop takes.")
def main(seed, directives, threads, kills, settle_seconds, without_reconciliation, time_stops):
    """Run the fault campaign. Exits 1 if anything was lost, doubled, reordered or unrecorded."""
    if time_stops:
        click.echo("\n".join(stopwatch.report()))
        return
    began = time.monotonic()
    with TemporaryDirectory(prefix="nexus-chaos-") as folder, Harness(Path(folder)) as nexus:
        if without_reconciliation:
            nexus.env["WITHOUT_RECONCILIATION"] = "1"
        with click.progressbar(length=directives, label="Answered", file=sys.stderr) as bar:
            campaign = Campaign(nexus, seed, settle_seconds)
            report = campaign.run(directives, threads, kills, lambda done: bar.update(done - bar.pos))
    click.echo(json.dumps({"seed": seed, "seconds": round(time.monotonic() - began), **report}, indent=2))
    sys.exit(any(report[flaw] for flaw in FLAWS))


if __name__ == "__main__":
    main(prog_name="scripts/chaos")
