"""What the tree owns and lends to its actors, so that it outlives their restarts."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from nexus.config import Setup
from nexus.github.client import Client
from nexus.logs import Alerts
from nexus.messages import (
    Announcement,
    CandidateFound,
    DirectiveChanged,
    EventRecorded,
    SessionEnded,
    TokenWanted,
    TurnGranted,
    WriteQueued,
)
from nexus.net.client import HttpClient
from nexus.paths import Fatal, StateFolder
from nexus.sandbox.bubblewrap import View
from nexus.sandbox.git import Mirrors
from nexus.store import Store
from nexus.supervision import Channel

SESSION_PREFIX = "session:"
CANNOT_WORK = ("session", "workers cannot run")  # an alert from start-up, which the first good turn ends


@dataclass(frozen=True)
class Channels:
    audit: Channel[EventRecorded]
    minter: Channel[TokenWanted]
    filter: Channel[CandidateFound]
    dispatcher: Channel[DirectiveChanged | SessionEnded]
    publisher: Channel[WriteQueued]
    sessions: dict[str, Channel[TurnGranted]] = field(default_factory=dict)

    def deliver(self, message: Announcement) -> None:
        match message:
            case EventRecorded():
                self.audit.offer(message)
            case CandidateFound():
                self.filter.offer(message)
            case DirectiveChanged():
                self.dispatcher.offer(message)
            case WriteQueued():
                self.publisher.offer(message)


@dataclass
class Wiring:
    setup: Setup
    state: StateFolder
    channels: Channels
    store: Store
    github: Client
    models: Mapping[str, HttpClient]  # by address
    view: View
    abort: Callable[[Fatal], None]
    alerts: Alerts = field(default_factory=Alerts)
    mirrors: Mirrors = field(default_factory=Mirrors)
    ready: bool = False  # every watched repo has had its first poll
