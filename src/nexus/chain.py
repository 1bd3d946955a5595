"""The action log's hash chain. Light, because `nexus audit` needs it without the daemon.

A line ends in `"prev":"…","hash":"…"}`. `hash` is the SHA-256 of all of the line before `,"hash"`, and
`prev` is the `hash` of the line before. The first `prev` is the SHA-256 of whatever came earlier.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from hashlib import sha256
from pathlib import Path

from msgspec import Struct

HEAD = "log head"  # the setting in which the store keeps the end of the chain

_ENDING = re.compile(rb',"prev":"([0-9a-f]{64})"(,"hash":"([0-9a-f]{64})"\}\n?)')
_ENDING_BYTES = 150


class Head(Struct, frozen=True):
    seq: int
    hash: str


class Line(Struct, frozen=True):
    file: str
    number: int
    raw: bytes


class Verdict(Struct, frozen=True):
    lines: int
    hash: str
    faults: list[str]


def link(event: str, previous: str) -> tuple[str, str]:
    """The line for an event in JSON, and its hash."""
    hashed = f'{event[:-1]},"prev":"{previous}"'
    digest = sha256(hashed.encode()).hexdigest()
    return f'{hashed},"hash":"{digest}"}}', digest


def read(log: Path, written_since: float = 0) -> Iterator[Line]:
    """Every line, through the rotated files that were last written since then.

    The newest is opened first, since it may be rotated.
    """
    with ExitStack() as stack:
        newest = None
        with suppress(FileNotFoundError):
            newest = stack.enter_context(log.open("rb"))
        for path in sorted(log.parent.glob(f"{log.stem}.{'[0-9]' * 12}{log.suffix}")):
            if written_since and path.stat().st_mtime < written_since:
                continue
            with path.open("rb") as stream:
                if newest and Path(f"/proc/self/fd/{newest.fileno()}").samefile(path):
                    break
                yield from (Line(path.name, number, raw) for number, raw in enumerate(stream, 1))
        yield from (Line(log.name, number, raw) for number, raw in enumerate(newest or (), 1))


def start_after(lines: Iterable[Line]) -> str:
    """The `prev` for a store's first line: the log's last hash, or that of a log from before the chain."""
    unchained, last = sha256(), None
    for line in lines:
        unchained.update(line.raw)
        last = _ending(line.raw) or last
    return last[3].decode() if last else unchained.hexdigest()


def verify(lines: Iterable[Line], head: Head) -> Verdict:
    """`head` must have been read first. Lines after it are on their way into the store."""
    unchained, previous, count = sha256(), None, 0
    faults: list[str] = []
    has_head, last, is_after_fault = False, None, False
    for line in lines:
        count, ending, fault = count + 1, _ending(line.raw), None
        if not line.raw.endswith(b"\n"):
            if has_head:
                count -= 1
                continue
            fault = "it is cut short"
        elif ending is None:
            unchained.update(line.raw)
            fault = "it was changed or put in" if previous else None
        elif sha256(line.raw[: ending.start(2)]).hexdigest() != ending[3].decode():
            fault = "it was changed"
        elif ending[1].decode() != (previous or unchained.hexdigest()) and not is_after_fault:
            fault = "what came before it was removed or changed"
        if fault:
            faults.append(f"{line.file}, line {line.number}: {fault}")
        previous, last, is_after_fault = ending[3].decode() if ending else previous, line, bool(fault)
        has_head = has_head or head.hash in (previous or unchained.hexdigest(), ending and ending[1].decode())
    if not has_head and not is_after_fault and head.hash != unchained.hexdigest():
        place = f"{last.file}, line {last.number + 1}" if last else "line 1"
        faults.append(f"{place}: the log ends here, but the store has recorded up to seq {head.seq}")
    return Verdict(count, previous or unchained.hexdigest(), faults)


def _ending(raw: bytes) -> re.Match[bytes] | None:
    return _ENDING.search(raw, max(0, len(raw) - _ENDING_BYTES))
