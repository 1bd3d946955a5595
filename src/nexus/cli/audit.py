"""`nexus audit`. It reads the state folder itself, so it works with the daemon down."""

import re
import sys
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta

import click
import msgspec

from nexus.cli import render
from nexus.paths import Fatal, StateFolder

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_MAX_FAULTS = 20
_CLOCK_DOUBT_SECONDS = 86_400  # the clock may have been set back while a file was written


class _Dated(msgspec.Struct):
    ts: str


def _moment(_: click.Context, __: click.Parameter, typed: str | None) -> str:
    """In the form of the log's own times, which sort as text."""
    if typed is None:
        return ""
    with suppress(ValueError, OverflowError):
        if ago := re.fullmatch(r"([\d.]+) ?([smhdw])(?:ec|in|our|ay|eek)?s?", typed.strip().lower()):
            moment = datetime.now(UTC) - timedelta(**{_UNITS[ago[2]]: float(ago[1])})
        else:
            moment = datetime.fromisoformat(typed.strip())
        return (
            moment.replace(tzinfo=moment.tzinfo or UTC)
            .astimezone(UTC)
            .isoformat(timespec="milliseconds")[:23]
        )
    raise click.BadParameter("write it as 90m, 12h, 3d, 2027-01-31 or 2027-01-31T09:00")


@click.group(invoke_without_command=True)
@click.option("--since", metavar="T", callback=_moment, help="Such as 12h, 3d, or a date and time in UTC.")
@render.json_option
@click.pass_context
def audit(context: click.Context, since: str, as_json: bool) -> None:
    """Print the action log. Works with the daemon down."""
    from nexus import chain  # only these commands need its hashes

    if context.invoked_subcommand:
        return
    out, unreadable = sys.stdout.buffer, 0
    earliest = datetime.fromisoformat(f"{since}Z").timestamp() - _CLOCK_DOUBT_SECONDS if since else 0
    with suppress(BrokenPipeError):
        for line in chain.read(_state().action_log, earliest):
            try:
                if msgspec.json.decode(line.raw, type=_Dated).ts >= since:
                    text = None if as_json else render.printable(render.event(msgspec.json.decode(line.raw)))
                    out.write(line.raw if text is None else f"{text}\n".encode())
            except (msgspec.DecodeError, UnicodeDecodeError):
                unreadable += line.raw.endswith(b"\n")
        out.flush()
    if unreadable:
        raise Fatal(f"lines that cannot be read: {unreadable}; run `nexus audit verify`")


@audit.command()
def verify() -> None:
    """Check the log's hash chain. Exits 1, naming the first bad line, if it was changed."""
    import sqlite3

    from nexus import chain

    state = _state()
    try:
        with closing(sqlite3.connect(f"{state.database.as_uri()}?mode=ro", uri=True)) as store:
            row = store.execute("SELECT value FROM settings WHERE key = ?", [chain.HEAD]).fetchone()
    except sqlite3.Error as error:
        raise Fatal(
            f"{state.database}, which says where the log should end, cannot be read: {error}"
        ) from None
    if row is None:
        raise Fatal("the log has no chain yet; the daemon begins one when it next starts")
    verdict = chain.verify(chain.read(state.action_log), msgspec.json.decode(row[0], type=chain.Head))
    if verdict.faults:
        raise Fatal("the action log is not as nexus wrote it:\n" + "\n".join(verdict.faults[:_MAX_FAULTS]))
    click.echo(f"The chain is whole: {verdict.lines:,} lines, ending in {verdict.hash}")


def _state() -> StateFolder:
    state = StateFolder()
    if not (state.database.exists() or state.action_log.exists()):
        raise Fatal(f"nexus has never run on {state.root}; is NEXUS_STATE_DIR right?")
    return state
