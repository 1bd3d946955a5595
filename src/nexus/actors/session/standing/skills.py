"""Finds the operator's skills, and keeps a worker's copy of them in step. Blocks."""

import os
import shutil
import stat
from collections.abc import Callable, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import msgspec

from nexus import texts
from nexus.actors.session.standing.sources import SKILLS, Sources
from nexus.policy import standing

MAX_SKILL_BYTES, MAX_SKILL_ENTRIES = 10 * 10**6, 1000
MAX_TOTAL_BYTES, MAX_SKILLS = 30 * 10**6, 100
_MAIN_FILE = "SKILL.md"
_MAX_DEPTH = 32
_PASSED_OVER = (".git", "__pycache__", ".venv", "node_modules")


class _File(NamedTuple):
    name: str  # within the skill
    source: str
    size: int
    is_executable: bool
    changed_at: int  # unlike the time of modification, no tool can set it back


class Skill(NamedTuple):
    name: str
    main_file: str
    description: str
    files: list[_File]

    @property
    def stamp(self) -> str:
        return sha256(ascii(self.files).encode()).hexdigest()


def find(sources: Sources, clean: Callable[[str], str]) -> list[Skill]:
    skills: list[Skill] = []
    room = MAX_TOTAL_BYTES
    for folder in sources.entries(sources.folder / SKILLS):
        is_named_as_one = folder.name.isprintable() and not folder.name.startswith(".")
        if not is_named_as_one or os.path.isfile(folder) or not (main := sources.find(folder, _MAIN_FILE)):  # noqa: PTH113 (never raises)
            continue
        with sources.noting(main):
            files = _Walk(sources, folder).files
            size = sum(file.size for file in files)
            if size > room or len(skills) == MAX_SKILLS:
                megabytes = MAX_TOTAL_BYTES // 10**6
                raise ValueError(texts.STANDING_SKILLS_FULL.format(megabytes=megabytes, count=MAX_SKILLS))
            text = standing.decode(sources.read(main, MAX_SKILL_BYTES))
            skills.append(Skill(folder.name, main.name, clean(standing.description(text)), files))
            room -= size
    return skills


class _Walk:
    """One skill's files, through links. Raises ValueError as soon as there is too much."""

    def __init__(self, sources: Sources, folder: Path) -> None:
        self.files: list[_File] = []
        self._sources = sources
        self._folder = folder
        self._entries = self._bytes = 0
        self._enter(str(sources.resolve(folder)), "", ())

    def _enter(self, real: str, prefix: str, above: tuple[str, ...]) -> None:
        if real in above or len(above) > _MAX_DEPTH:
            return  # a link that leads back up
        with os.scandir(real) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
        for entry in entries:
            if entry.name not in _PASSED_OVER:
                self._entries += 1
                self._check_size()
                self._take(entry, prefix + entry.name, (*above, real))
        self._check_size()

    def _take(self, entry: os.DirEntry[str], name: str, above: tuple[str, ...]) -> None:
        source, found = entry.path, None
        with self._sources.noting(self._folder / name):
            if entry.is_symlink() or self._sources.is_hidden(source):
                source = str(self._sources.resolve(Path(source)))
            found = entry.stat()
        if found and stat.S_ISDIR(found.st_mode):
            self._enter(source, f"{name}/", above)
        elif found and stat.S_ISREG(found.st_mode):
            self._bytes += found.st_size
            self.files.append(
                _File(name, source, found.st_size, bool(found.st_mode & 0o111), found.st_ctime_ns)
            )

    def _check_size(self) -> None:
        if self._entries > MAX_SKILL_ENTRIES or self._bytes > MAX_SKILL_BYTES:
            megabytes = MAX_SKILL_BYTES // 10**6
            raise ValueError(
                texts.STANDING_SKILL_TOO_LARGE.format(megabytes=megabytes, files=MAX_SKILL_ENTRIES)
            )


def keep_in_step(copy: Path, skills: Sequence[Skill], sources: Sources, clean: Callable[[str], str]) -> None:
    """Only a skill that has changed is copied. `copy` itself stays, since a live sandbox has it mounted."""
    record, wanted = copy.with_suffix(".json"), {skill.name: skill.stamp for skill in skills}
    copy.mkdir(parents=True, exist_ok=True)
    stamps: dict[str, str] = {}
    with suppress(FileNotFoundError, msgspec.DecodeError):
        stamps = msgspec.json.decode(record.read_bytes(), type=dict[str, str])
    present = {entry.name for entry in copy.iterdir()}
    current = {name: stamp for name, stamp in wanted.items() if name in present and stamps.get(name) == stamp}
    if current == wanted and present == current.keys():
        return
    record.write_bytes(msgspec.json.encode(current))  # first, so that half a copy is never taken for whole
    for name in present - current.keys():
        shutil.rmtree(copy / name)
    for skill in skills:
        if skill.name not in current:
            _copy(skill, copy / skill.name, sources, clean)
    record.write_bytes(msgspec.json.encode(wanted))


def _copy(skill: Skill, into: Path, sources: Sources, clean: Callable[[str], str]) -> None:
    into.mkdir()
    for file in skill.files:
        shown, target, text = sources.folder / SKILLS / skill.name / file.name, into / file.name, None
        with sources.noting(shown):
            text = sources.read(Path(file.source), MAX_SKILL_BYTES).decode(errors="surrogateescape")
        if text is None:
            continue
        if (cleaned := clean(text)) != text:  # a hard link or a copy passes every check of its path
            sources.note_redacted(shown)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(cleaned.encode(errors="surrogateescape"))
        target.chmod(0o755 if file.is_executable else 0o644)
