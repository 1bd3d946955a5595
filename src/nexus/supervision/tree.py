"""Build a supervision tree from its TOML declaration."""

import math
import tomllib
from collections.abc import Callable, Mapping
from functools import partial

import msgspec

from nexus.supervision.spec import Actor, ChildSpec, Flags, Observer, Restart, SupervisionError, check_specs
from nexus.supervision.supervisor import Supervisor

ROOT = "root"


class _Entry(Flags, frozen=True, forbid_unknown_fields=True):
    children: tuple[str, ...] = ()
    restart: Restart = Restart.PERMANENT
    stop_seconds: float | None = None
    significant: bool = False


def load_tree(
    declaration: str, actors: Mapping[str, Callable[[], Actor] | None], observer: Observer
) -> Supervisor:
    """The root supervisor. Every supervisor and actor must have exactly one place below it.

    An actor that is given as None is turned off.
    """
    try:
        entries = msgspec.convert(tomllib.loads(declaration), dict[str, _Entry])
    except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        raise SupervisionError(f"the tree cannot be read: {error}") from error
    turned_off = {name for name, actor in actors.items() if actor is None}
    placed: set[str] = set()

    def place(name: str) -> ChildSpec:
        if name in placed:
            raise SupervisionError(f"{name} is listed twice")
        placed.add(name)
        entry = entries.get(name, _Entry())
        build: Callable[[], Actor]
        if entry.children or entry.dynamic:
            specs = [place(child) for child in entry.children if child not in turned_off]
            check_specs(entry, specs)
            build, patience = partial(Supervisor, name, entry, specs, observer), math.inf
        elif actor := actors.get(name):
            build, patience = actor, 5
        else:
            raise SupervisionError(f"{name} is neither a supervisor nor a known actor")
        stop_seconds = patience if entry.stop_seconds is None else entry.stop_seconds
        return ChildSpec(name, build, entry.restart, stop_seconds, entry.significant)

    root = place(ROOT).build()
    if unplaced := sorted((entries.keys() | actors.keys()) - placed - turned_off):
        raise SupervisionError(f"not in the tree: {', '.join(unplaced)}")
    assert isinstance(root, Supervisor)
    return root
