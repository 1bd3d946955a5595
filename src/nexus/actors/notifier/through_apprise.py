"""A program, since apprise takes 20 MB and can hang: one order as JSON on stdin, one word on stdout.

apprise's own messages can quote the URL, so nothing of them leaves here but an HTTP status.
"""

import json
import os
import re
import socket
import sys
import threading
from typing import Any

_LIFE_SECONDS = 25  # within the daemon's patience, so that it learns whether anything can have been sent
_connected = threading.Event()
_connect = socket.socket.connect


def _connect_and_note(sock: socket.socket, address: Any) -> None:
    """apprise reports a service that is slow to answer just like one that it never reached."""
    if sock.gettimeout() == 0:  # the outcome will not be seen here
        _connected.set()
    _connect(sock, address)
    _connected.set()


def _failure() -> str:
    return "failed" if _connected.is_set() else "unreached"


def _end(word: str) -> None:
    try:
        print(word, flush=True)
    finally:
        os._exit(0)  # whatever threads still hang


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
    return status[1] if status else _failure()


if __name__ == "__main__":
    socket.socket.connect = _connect_and_note  # type: ignore[assignment, method-assign]
    timer = threading.Timer(_LIFE_SECONDS, lambda: _end(_failure()))
    timer.daemon = True
    timer.start()
    _end(deliver(json.load(sys.stdin)))
