"""`scripts/bench`."""

import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import click

from bench import catching_up, features, polling, report, working
from bench.figures import Figure, Scale
from bench.stage import CONTENDERS

Run = Callable[[Scale], list[Figure]]


def _for_each(scenario: Callable[..., list[Figure]], **given: object) -> list[Run]:
    return [partial(scenario, contender=contender, **given) for contender in CONTENDERS]


SCENARIOS: dict[str, list[Run]] = {
    "pick-up": [run for case in polling.PICK_UPS for run in _for_each(polling.pick_up, case=case)],
    "idle": [run for repos in (100, 1000) for run in _for_each(polling.idle, repos=repos)],
    "throughput": _for_each(polling.throughput),
    "catch-up": _for_each(catching_up.catch_up),
    "paced-catch-up": [catching_up.paced_catch_up],
    "prompts": [working.prompts],
    "workers": [working.workers],
    "start-up": [working.start_up],
    "features": [partial(features.features, size=size) for size in features.SIZES],
}
_MOSTLY_WAITING = ("pick-up", "idle")  # so their runs go side by side


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.argument("scenarios", nargs=-1, type=click.Choice(list(SCENARIOS)))
@click.option(
    "--idle-minutes", type=click.FloatRange(1), default=5, show_default=True, help="How long `idle` lasts."
)
@click.option("--quick", is_flag=True, help="Everything small, only to see that it runs.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default=Path(__file__).parent / "results",
    help="The folder for figures.md, figures.json and figures.png. Default: bench/results.",
)
def main(scenarios: tuple[str, ...], idle_minutes: float, quick: bool, out: Path) -> None:
    """Measure nexus and two baselines. All scenarios take half an hour. Exits 1 if a target is missed."""
    scale, figures, failures = Scale(quick, idle_minutes), list[Figure](), list[str]()
    for name in scenarios or SCENARIOS:
        runs = SCENARIOS[name]
        with (
            ProcessPoolExecutor(len(runs) if name in _MOSTLY_WAITING else 1) as pool,
            click.progressbar([pool.submit(run, scale) for run in runs], label=name, file=sys.stderr) as bar,
        ):
            for result in bar:
                if error := result.exception():  # the others' figures still stand
                    failures.append(f"{name} failed: {error!r}")
                else:
                    figures += result.result()
        report.save(figures, scale, out)
    click.echo(f"{report.tables(figures)}\n\nSaved in {out}.")
    is_met = all(report.target(row)[1] for row in report.rows(figures).values())
    sys.exit("\n".join(failures) or (0 if is_met or quick else 1))


if __name__ == "__main__":
    main(prog_name="scripts/bench")
