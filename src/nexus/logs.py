"""The two plain logs, and the alerts that are still standing."""

import logging
import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from logging.handlers import QueueHandler, QueueListener, RotatingFileHandler
from queue import SimpleQueue
from typing import NamedTuple

from nexus.paths import StateFolder

_OLD_LOGS = 4
_log = logging.getLogger("nexus")
_files: list[RotatingFileHandler] = []


def timestamp(seconds: float | None = None) -> str:
    return (
        datetime.fromtimestamp(seconds or time.time(), UTC)
        .isoformat(timespec="milliseconds")
        .replace("+00:00", "Z")
    )


def activity(surface: str, message: str, error: BaseException | None = None) -> None:
    _log.info("INFO %s %s", surface, _one_line(message), exc_info=error)


def warn(surface: str, message: str) -> None:
    _log.warning("WARN %s %s", surface, _one_line(message))


def _one_line(message: str) -> str:
    """Text from outside must not be able to forge a log line or drive a terminal."""
    if message.isprintable():
        return message
    return "".join(character if character.isprintable() else " " for character in message)


class Alert(NamedTuple):
    surface: str
    subject: str
    message: str
    cause: type  # of the problem
    until: float


class Alerts:
    """Warns once when a problem begins, and lists it in `nexus status` until it ends."""

    def __init__(self) -> None:
        self._standing: dict[tuple[str, str], Alert] = {}

    def begin(self, surface: str, subject: str, problem: object, seconds: float = math.inf) -> None:
        """It is listed for `seconds` at most. Until it has ended, it warns no second time."""
        message = _one_line(f"{subject}: {problem}")
        if (surface, subject) not in self._standing:
            warn(surface, message)
        self._standing[surface, subject] = Alert(
            surface, subject, message, type(problem), time.time() + seconds
        )

    def end(self, surface: str, subject: str) -> None:
        if self._standing.pop((surface, subject), None):
            activity(surface, f"{subject}: alert ended")

    def current(self) -> list[Alert]:
        return [alert for alert in self._standing.values() if time.time() < alert.until]

    def standing(self) -> list[str]:
        return [alert.message for alert in self.current()]


class _Cleaning(logging.Formatter):
    """Takes the secrets out of a whole record, its traceback included."""

    def __init__(self, clean: Callable[[str], str]) -> None:
        super().__init__()
        self._clean = clean

    def format(self, record: logging.LogRecord) -> str:
        return self._clean(super().format(record))


def rotate_at(max_bytes: int) -> None:
    for file in _files:
        file.maxBytes = max_bytes


@contextmanager
def open_logs(state: StateFolder, max_bytes: int, clean: Callable[[str], str]) -> Iterator[None]:
    """Log through a thread, so that a slow disk cannot stall the event loop."""
    logging.raiseExceptions = False  # a full disk has its own alert
    everything = RotatingFileHandler(state.activity_log, "a", max_bytes, _OLD_LOGS, "utf-8")
    alerts = RotatingFileHandler(state.alert_log, "a", max_bytes, _OLD_LOGS, "utf-8")
    alerts.setLevel(logging.WARNING)
    _files[:] = everything, alerts
    handlers: list[logging.Handler] = [everything, alerts, logging.StreamHandler(sys.stderr)]
    formatter = logging.Formatter("[%(asctime)s] %(message)s", "%Y-%m-%dT%H:%M:%SZ")
    formatter.converter = time.gmtime
    for handler in handlers:
        handler.setFormatter(formatter)
    # A pipe that nobody reads would fill and stall the logs, so it gets only the alerts.
    handlers[-1].setLevel(logging.INFO if sys.stderr.isatty() else logging.WARNING)

    queue: SimpleQueue[logging.LogRecord] = SimpleQueue()
    listener = QueueListener(queue, *handlers, respect_handler_level=True)
    _log.setLevel(logging.INFO)
    entry = QueueHandler(queue)
    entry.setFormatter(_Cleaning(clean))
    _log.addHandler(entry)
    listener.start()
    try:
        yield
    finally:
        listener.stop()
