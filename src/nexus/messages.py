"""What actors send each other, and what the CLI and the daemon say over the control socket.

A message between actors announces a row that is already committed. Its receiver reads all
unfinished rows each time it wakes, so a message that a full channel drops loses nothing.
"""

from msgspec import Struct


class EventRecorded(Struct, frozen=True):
    event_id: int


class CandidateFound(Struct, frozen=True):
    node_id: str


class DirectiveChanged(Struct, frozen=True):
    directive_id: int


class TurnGranted(Struct, frozen=True):
    worker: str


class SessionEnded(Struct, frozen=True):
    worker: str
    gave_up_on: str | None  # the cause, if it spent its restart budget


class WriteQueued(Struct, frozen=True):
    write_id: int


class TokenWanted(Struct, frozen=True):
    installation: int


Announcement = EventRecorded | CandidateFound | DirectiveChanged | WriteQueued


class AskStatus(Struct, tag="status"):
    pass


class AskTree(Struct, tag="tree"):
    pass


class AskRestart(Struct, tag="restart"):
    actor: str


class AskSend(Struct, tag="send"):
    worker: str
    text: str


Ask = AskStatus | AskTree | AskRestart | AskSend


class TranscriptLine(Struct, frozen=True):
    ts: str
    kind: str
    text: str
