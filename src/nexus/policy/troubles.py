"""When a trouble earns a push: once it has lasted, and then not again until it has been over for a while."""

from collections.abc import Collection, Mapping
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from nexus import texts

CALM_SECONDS = 120  # without the trouble, before its episode ends
RELAPSE_SECONDS = 3600  # one that is back within this must stay away as long


class Trouble(StrEnum):
    OUTAGE = "outage"
    ACCESS = "access"  # to the App or the control repo
    INSTALLATION = "installation"  # any other
    DISK = "disk"
    CRASH_LOOP = "crash-loop"
    SESSION = "session-crash-loop"
    DIED = "died"


LASTING_SECONDS = {Trouble.OUTAGE: 60, Trouble.ACCESS: 10, Trouble.INSTALLATION: 10, Trouble.DISK: 5}
_ROUTINE = (Trouble.SESSION,)  # its thread is told, and all else goes on
# While one stands, nothing can be learnt about these.
_HIDES = {Trouble.OUTAGE: (Trouble.ACCESS, Trouble.INSTALLATION), Trouble.ACCESS: (Trouble.INSTALLATION,)}
ON_GITHUB = (Trouble.OUTAGE, Trouble.ACCESS, Trouble.INSTALLATION)


class Episode(Struct, frozen=True):
    """One that has been pushed."""

    calm_seconds: float
    ended_at: float | None = None


class Push(Struct, frozen=True):
    about: Trouble
    at: float  # when it began, or ended
    is_all_clear: bool = False
    actor: str = ""

    @property
    def is_emergency(self) -> bool:
        return not self.is_all_clear and self.about not in _ROUTINE

    def words(self, when: str) -> tuple[str, str]:
        """Its title and its body."""
        title, body, all_clear = texts.PUSHES[self.about]
        if self.is_all_clear:
            return texts.PUSH_ALL_CLEAR, texts.PUSH_BODY.format(what=all_clear, when=when)
        return title, texts.PUSH_BODY.format(what=body.format(actor=self.actor), when=when)


class Lookout:
    def __init__(self, episodes: Mapping[Trouble, Episode]) -> None:
        self.episodes = dict(episodes)
        self._present_since: dict[Trouble, float] = {}
        # Not saved, so an episode from before a restart ends only after a calm that this daemon has seen.
        self._absent_since: dict[Trouble, float] = {}

    def observe(
        self, present: Mapping[Trouble, str], now: float, unknown: Collection[Trouble] = ()
    ) -> list[Push]:
        """`present` has each with the actor at fault, if there is one."""
        unknown = {*unknown, *(hidden for trouble in present for hidden in _HIDES.get(trouble, ()))}
        pushes = []
        for trouble in Trouble:
            if trouble in unknown or trouble not in present:
                self._present_since.pop(trouble, None)
            if trouble in unknown or trouble in present:
                self._absent_since.pop(trouble, None)
            if trouble not in unknown:
                pushes += (
                    self._begin(trouble, present[trouble], now)
                    if trouble in present
                    else self._end(trouble, now)
                )
        return pushes

    def _begin(self, trouble: Trouble, actor: str, now: float) -> list[Push]:
        since, last = self._present_since.setdefault(trouble, now), self.episodes.get(trouble)
        if (last and last.ended_at is None) or now - since < LASTING_SECONDS.get(trouble, 0):
            return []
        is_relapse = last and last.ended_at and since - last.ended_at < RELAPSE_SECONDS
        self.episodes[trouble] = Episode(RELAPSE_SECONDS if is_relapse else CALM_SECONDS)
        return [Push(trouble, since, actor=actor)]

    def _end(self, trouble: Trouble, now: float) -> list[Push]:
        since, episode = self._absent_since.setdefault(trouble, now), self.episodes.get(trouble)
        if episode is None or episode.ended_at is not None or now - since < episode.calm_seconds:
            return []
        self.episodes[trouble] = replace(episode, ended_at=now)
        return [] if trouble in _ROUTINE else [Push(trouble, since, is_all_clear=True)]
