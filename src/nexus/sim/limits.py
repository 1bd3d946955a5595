"""GitHub's distance, its pace of work and its secondary limits, as a fault to put before the stand-in."""

import gzip
import re
import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable

from nexus.sim.server import Reply, Request

# How much of each may be used, in how many seconds. GitHub counts REST points for each endpoint;
# here all endpoints share one count.
SECONDARY = {
    "REST points a minute": (900, 60),
    "GraphQL points a minute": (2000, 60),
    "seconds of work a minute": (90, 60),
    "seconds of GraphQL work a minute": (60, 60),
    "writes a minute": (80, 60),
    "writes an hour": (500, 3600),
}
ONE_ENDPOINT = "reads a minute of one endpoint"  # only counted
_AT_ONCE = 100
_WRITE_POINTS = 5
_TIMEOUT_SECONDS = 10
# A client pays for parsing these.
_USUAL_HEADERS = {
    "Server": "github.com",
    "Vary": "Accept, Authorization, Cookie, X-GitHub-OTP, Accept-Encoding, Accept, X-Requested-With",
    "X-GitHub-Media-Type": "github.v3; format=json",
    "X-GitHub-Api-Version-Selected": "2022-11-28",
    "X-GitHub-Request-Id": "0000:000000:0000000:0000000:00000000",
    "Access-Control-Expose-Headers": "ETag, Link, Location, Retry-After, X-RateLimit-Limit, "
    "X-RateLimit-Remaining, X-RateLimit-Used, X-RateLimit-Resource, X-RateLimit-Reset, X-Poll-Interval",
    "Access-Control-Allow-Origin": "*",
    "Strict-Transport-Security": "max-age=31536000; includeSubdomains; preload",
    "X-Frame-Options": "deny",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "origin-when-cross-origin, strict-origin-when-cross-origin",
    "Content-Security-Policy": "default-src 'none'",
}


class Conditions:
    """A GraphQL query reads first and then takes its time, so its answer is as stale as it can be."""

    def __init__(self, round_trip: float = 0.05, fetch_seconds: float = 0.01, enforce: bool = True) -> None:
        self.round_trip = round_trip
        self.fetch_seconds = fetch_seconds  # for each connection that a GraphQL query reads
        self.enforce = enforce
        self.peaks: Counter[str] = Counter()
        self.refusals = 0
        self._lock = threading.Lock()
        self._open = 0
        self._spent: defaultdict[str, deque[tuple[float, float]]] = defaultdict(deque)
        self._totals: defaultdict[str, float] = defaultdict(float)

    def __call__(self, request: Request, serve: Callable[[], Reply | None]) -> Reply | None:
        time.sleep(self.round_trip / 2)
        reply = serve() if ".git/" in request.path else self._within_limits(request, serve)
        time.sleep(self.round_trip / 2)
        return reply

    def _within_limits(self, request: Request, serve: Callable[[], Reply | None]) -> Reply | None:
        is_graphql = request.path.endswith("/graphql")
        writes = b"mutation" in request.body if is_graphql else request.method != "GET"
        costs = {f"{'GraphQL' if is_graphql else 'REST'} points a minute": _WRITE_POINTS if writes else 1}
        if writes and not request.path.endswith(("/access_tokens", "/installation/token")):
            costs |= {"writes a minute": 1, "writes an hour": 1}
        work = ["seconds of work a minute", *["seconds of GraphQL work a minute"] * is_graphql]
        with self._lock:
            is_over = any(self._used(name) >= SECONDARY[name][0] for name in (*costs, *work))
            if self.enforce and (is_over or self._open >= _AT_ONCE):
                self.refusals += 1
                refusal = Reply.of({"message": "You have exceeded a secondary rate limit."}, 403)
                refusal.headers["Retry-After"] = "60"
                return refusal
            self._open += 1
            self.peaks["requests at once"] = max(self.peaks["requests at once"], self._open)
            for name, amount in costs.items():
                self._spend(name, amount)
            if request.method == "GET":
                endpoint = re.sub(r"^/(repos/[^/]+|repositories)/[^/]+|\d+", "", request.path)
                self._spend(ONE_ENDPOINT, 1, endpoint)
        began = time.monotonic()
        reply = serve()
        due = reply.fetches * self.fetch_seconds if reply else 0
        time.sleep(max(0, began + min(due, _TIMEOUT_SECONDS) - time.monotonic()))
        with self._lock:
            self._open -= 1
            for name in work:
                self._spend(name, time.monotonic() - began)
        return Reply(502) if due > _TIMEOUT_SECONDS else reply and _dressed(request, reply)

    def _used(self, name: str, part: str = "") -> float:
        spent, seconds = self._spent[name + part], SECONDARY[name][1] if name in SECONDARY else 60
        while spent and spent[0][0] <= time.monotonic() - seconds:
            self._totals[name + part] -= spent.popleft()[1]
        return self._totals[name + part]

    def _spend(self, name: str, amount: float, part: str = "") -> None:
        self._spent[name + part].append((time.monotonic(), amount))
        self._totals[name + part] += amount
        self.peaks[name] = max(self.peaks[name], round(self._used(name, part)))


def _dressed(request: Request, reply: Reply) -> Reply:
    headers = _USUAL_HEADERS | reply.headers
    if reply.body and "gzip" in request.headers.get("accept-encoding", ""):
        return Reply(reply.status, gzip.compress(reply.body, 1), headers | {"Content-Encoding": "gzip"})
    return Reply(reply.status, reply.body, headers)
