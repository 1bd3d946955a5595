"""The figures as a table, as JSON and as a plot."""

import json
import os
import platform
from collections.abc import Sequence
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

from bench.figures import Figure, Scale
from bench.stage import BASELINES, CONTENDERS, NEXUS

_MOST_GROWTH = 15  # for ten times the input, with room for noise
_COLOURS = dict(zip(CONTENDERS, ("#0072b2", "#e69f00", "#999999"), strict=True))
_BARS = (
    "Conditional polls a CPU-second",
    "Catch-up, `pace: false`: comments a CPU-second",
    "Idle, 100 repos: CPU (% of a core)",
)
_CURVES = [f"Pick-up, {case}: p95 (s)" for case in ("in use", "quiet among 100", "quiet among 1,000")]

Row = dict[str, Figure]  # by contender, or by size


def rows(figures: Sequence[Figure]) -> dict[str, Row]:
    """A figure that several runs give stands once, at its highest, after the last of them."""
    found: dict[str, Row] = {}
    for figure in figures:
        row = found[figure.name] = (
            found.pop(figure.name, {}) if figure.contender == NEXUS else found.get(figure.name, {})
        )
        row[figure.contender] = max(figure, row.get(figure.contender, figure), key=lambda each: each.value)
    return found


def target(row: Row) -> tuple[str, bool]:
    """In words, and whether nexus meets it. For a feature, the words are its growth."""
    if NEXUS not in row:
        usual, large = (figure.value for figure in row.values())
        return f"{large / usual:.1f}x", large / usual <= _MOST_GROWTH
    own = row[NEXUS]
    if own.at_most is not None:
        return f"≤ {own.at_most:,g}", own.value <= own.at_most
    if own.at_least is None:
        return "", True
    best = max((row[name].value for name in BASELINES if name in row), default=0)
    is_met = own.value >= max(own.at_least, 2 * best * own.twice_the_baselines)
    return f"≥ {own.at_least:,g}" + ", and 2x" * own.twice_the_baselines, is_met


def tables(figures: Sequence[Figure]) -> str:
    """In Markdown, as docs/performance.md has them."""
    compared, sized = (
        [["Measure", "Target", *CONTENDERS]],
        [["Feature, in ms", "Usual", "Ten times", "Growth"]],
    )
    for name, row in rows(figures).items():
        words, is_met = target(row)
        words += " MISSED" * (not is_met)
        if NEXUS in row:
            values = [_shown(row[each].value) if each in row else "" for each in CONTENDERS]
            compared.append([name, words, *values])
        else:
            sized.append([name, *(f"{figure.value:,.0f}" for figure in row.values()), words])
    return "\n\n".join(_table(lines) for lines in (compared, sized) if lines[1:])


def save(figures: Sequence[Figure], scale: Scale, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    machine = {"cores": os.cpu_count(), "processor": platform.machine(), "python": platform.python_version()}
    versions = {name: version(name) for name in ("nexus-supervisor", *BASELINES)}
    whole = {**asdict(scale), "machine": machine, "versions": versions, "figures": list(map(asdict, figures))}
    (folder / "figures.json").write_text(json.dumps(whole, indent=1))
    (folder / "figures.md").write_text(tables(figures) + "\n")
    plot(rows(figures), folder / "figures.png")


def plot(found: dict[str, Row], file: Path) -> None:
    from matplotlib.figure import (
        Figure as Canvas,  # slow to load, and the scenarios' processes need none of it
    )

    names = [name for name in (*_CURVES, *_BARS) if name in found]
    if not names:
        file.unlink(missing_ok=True)
        return
    lines = -(-len(names) // 3)
    canvas = Canvas(figsize=(11, 3.1 * lines), layout="constrained")
    for place, name in enumerate(names, 1):
        axes, row = canvas.add_subplot(lines, 3, place), found[name]
        axes.spines[["top", "right"]].set_visible(False)
        axes.set_title(name.removesuffix(": p95 (s)").replace(", `pace: false`", ""), fontsize=11)
        if name in _CURVES:
            for contender, figure in row.items():
                axes.ecdf(figure.samples, label=contender, color=_COLOURS[contender])
            axes.set(xlabel="seconds", ylabel="share picked up", xlim=(0, None))
            axes.legend(loc="lower right", frameon=False)
        else:
            bars = axes.bar(
                list(row), [each.value for each in row.values()], color=[_COLOURS[c] for c in row]
            )
            axes.bar_label(bars, [_shown(each.value) for each in row.values()])
            axes.margins(y=0.12)
            axes.set_yticks([])
    canvas.savefig(file, dpi=90)


def _shown(value: float) -> str:
    return (
        f"{value:,.0f}"
        if abs(value) >= 20 or value == 0
        else f"{value:.1f}"
        if value >= 2
        else f"{value:.2f}"
    )


def _table(lines: list[list[str]]) -> str:
    widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
    ruled = [lines[0], ["-" * width for width in widths], *lines[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in ruled)
