"""The dashboard, and its place among the operator's own words on the overview issue."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime

from msgspec import Struct

from nexus import texts
from nexus.model import Question
from nexus.policy.markdown import sealed
from nexus.policy.replies import detail

LABEL = "nexus:overview"
MOST_FINISHED = 10
_MOST_ROWS = 30
_BEGIN, _END = "<!-- nexus:dashboard -->", "<!-- /nexus:dashboard -->"
# From the last opening marker, so that a stray one does not take the operator's text with it.
_SECTION = re.compile(f"{_BEGIN}(?:(?!{_BEGIN}).)*?{_END}", re.S)


class Row(Struct, frozen=True):
    worker: str
    url: str
    says: str  # in nexus's own words
    progress: str | None = None


class Board(Struct, frozen=True):
    notices: Sequence[str]  # what waits for the operator and is no one worker's
    waiting: Sequence[Row]
    in_flight: Sequence[Row]
    finished: Sequence[Row]
    spend: str
    problems: Sequence[str]


def quoted(text: str, most: int = 160) -> str:
    """An agent's words, on one line and as code, where they can do nothing."""
    line = " ".join(text.split())
    return detail(line if len(line) <= most else f"{line[:most]}…")


def asks(worker: str, question: Question) -> str:
    options = "".join(f", {number}. {quoted(text, 40)}" for number, text in enumerate(question.options, 1))
    answer = "1" if options else "…"
    return texts.ROW_ASKS.format(
        question=quoted(question.text), options=options, worker=worker, answer=answer
    )


def minute(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC"


def render(board: Board) -> str:
    """Lists, since a phone cuts a table off."""
    return texts.DASHBOARD.format(
        waiting=_listed([*board.notices, *map(_line, board.waiting)], texts.NOTHING),
        in_flight=_listed([*map(_line, board.in_flight)], texts.NOTHING),
        finished=_listed([*map(_line, board.finished)], texts.NOTHING),
        spend=board.spend,
        health=_listed([*map(detail, board.problems)], texts.ALL_WELL),
    )


def gist(board: Board) -> object:
    """What the operator should see at once. The rest changes all the time while work goes on."""
    states = [(row.worker, row.says) for row in board.in_flight]
    subjects = [problem.partition(":")[0] for problem in board.problems]
    return board.notices, board.waiting, states, board.finished, subjects


def is_in(body: str) -> bool:
    return _SECTION.search(body) is not None


def around(body: str) -> str:
    return _SECTION.sub("", body.replace("\r\n", "\n"), count=1).strip()


def placed(dashboard: str, body: str) -> str:
    """`body` with that dashboard between its markers; at its end, if it has lost them."""
    section = f"{_BEGIN}\n{dashboard}\n{_END}"
    if found := _SECTION.search(body):
        is_same = found[0].replace("\r\n", "\n") == section
        return body if is_same else body[: found.start()] + section + body[found.end() :]
    return f"{sealed(body)}\n\n{section}" if body else section


def _line(row: Row) -> str:
    return f"[{row.worker}]({row.url}) {row.says}" + (f": {quoted(row.progress)}" if row.progress else "")


def _listed(lines: Sequence[str], otherwise: str) -> str:
    more = [texts.AND_MORE.format(count=len(lines) - _MOST_ROWS)] * (len(lines) > _MOST_ROWS)
    return "\n".join(f"- {line}" for line in [*lines[:_MOST_ROWS], *more]) or otherwise
