"""A program, since apprise takes 20 MB and can hang: one order as JSON on stdin, one word on stdout.

apprise's own messages can quote the URL, so nothing of them leaves here but an HTTP status.
"""

import json
import re
import signal
import sys

_LIFE_SECONDS = 60  # should the daemon be killed meanwhile


def deliver(order: dict[str, str]) -> str:
    """Without a body, the URL is only checked."""
    try:
        import apprise
    except ImportError:
        return "missing"
    services = apprise.Apprise()
    if not services.add(order["url"]):
        return "rejected"
    if "body" not in order:
        return "ok"
    result = services.notify(order["body"], order["title"], order["type"], body_format="text")
    if result:
        return "ok"
    status = re.search(r"error=([1-5]\d\d)\b", " ".join(entry.message for entry in result.logs()))
    return status[1] if status else "failed"


if __name__ == "__main__":
    signal.alarm(_LIFE_SECONDS)
    print(deliver(json.load(sys.stdin)))
