"""Reads the operator's files beside the config, following links to anywhere but a protected place. Blocks."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from nexus import paths, texts
from nexus.policy.markdown import code_span
from nexus.sandbox import mounts

FOR_ALL, BY_REPO, SKILLS = "instructions.md", "instructions", "skills"

_AGENT_HOMES = (".claude", ".codex", ".gemini")
_AGENT_HOMES_BY_VARIABLE = ("CLAUDE_CONFIG_DIR", "CODEX_HOME")
_AGENTS_INSTRUCTIONS = ("CLAUDE.md", "AGENTS.md", "GEMINI.md")


class Sources:
    """The config folder and the agents' homes are hidden, but their instructions and skills are open."""

    def __init__(self, folder: Path, own: Sequence[Path]) -> None:
        self.folder = folder
        self.notes: list[str] = []  # for the operator
        homes = [Path.home() / name for name in _AGENT_HOMES]
        homes += [Path(os.environ[name]) for name in _AGENT_HOMES_BY_VARIABLE if os.environ.get(name)]
        # Their last part is not resolved, so that being a link opens nothing else.
        configs = {mounts.real(folder), mounts.real(paths.default_config_folder())}
        self._open = {
            *(config / name for config in configs for name in (FOR_ALL, BY_REPO, SKILLS)),
            *(home / name for home in map(mounts.real, homes) for name in (SKILLS, *_AGENTS_INSTRUCTIONS)),
        }
        # The target of a linked file counts as hidden too, but instructions may be kept with dotfiles.
        linked = {mounts.real(path) for path in self._open if path.suffix == ".md"}
        spared = {path for path in linked if path.suffix == ".md"} - set(map(mounts.real, own))
        self._hidden = set(map(str, mounts.hidden_paths(own) - spared))

    def resolve(self, path: Path) -> Path:
        """Raises ValueError if it may not be read. The nearest folder that is open or hidden decides."""
        real = mounts.real(path)
        for place in (real, *real.parents):
            if self.is_hidden(str(place)):
                raise ValueError(texts.STANDING_PROTECTED)
            if place in self._open:
                break
        if not real.exists():
            raise ValueError(texts.STANDING_BROKEN_LINK)
        return real

    def is_hidden(self, real: str) -> bool:
        """For an entry that is no link, in a folder that may be read."""
        return real in self._hidden

    def read(self, path: Path, limit: int) -> bytes:
        """Its first `limit` bytes."""
        real = self.resolve(path)
        if not stat.S_ISREG(real.stat().st_mode):
            raise ValueError(texts.STANDING_NOT_A_FILE)
        with real.open("rb") as stream:
            return stream.read(limit)

    def entries(self, folder: Path) -> list[Path]:
        """None of them if it is not there."""
        with self.noting(folder):
            if os.path.lexists(folder):
                return sorted(folder / name for name in os.listdir(self.resolve(folder)))  # noqa: PTH208
        return []

    def find(self, folder: Path, name: str) -> Path | None:
        """In any letter case."""
        return next((entry for entry in self.entries(folder) if entry.name.lower() == name.lower()), None)

    @contextmanager
    def noting(self, path: Path) -> Iterator[None]:
        """Leave the block, and tell the operator, if `path` cannot be used."""
        try:
            yield
        except (ValueError, OSError) as error:
            cause = (
                texts.STANDING_UNREADABLE.format(cause=error.strerror)
                if isinstance(error, OSError)
                else error
            )
            self.notes.append(texts.STANDING_LEFT_OUT.format(name=self._shown(path), cause=cause))

    def note_redacted(self, path: Path) -> None:
        self.notes.append(texts.STANDING_REDACTED.format(name=self._shown(path)))

    def _shown(self, path: Path) -> str:
        return code_span(os.fsencode(path.relative_to(self.folder)).decode(errors="replace"))
