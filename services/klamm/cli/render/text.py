"""Printing for people and for programs. Users' text is never read as markup or as escapes."""

import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from pydantic_core import to_json

from klamm_schemas.durations import format_duration
from klamm_schemas.forms import printable
from klamm_schemas.status import JobSummary


def print_note(text: str) -> None:
    """Everything but a command's own result goes to standard error."""
    print(text, file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    print(to_json(value, indent=2, ensure_ascii=True).decode())


# Not Rich: it is slow to import and to lay out long tables, and it wraps the lines that grep reads.
def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    lines = [list(header)]
    lines += [[_cell(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def _cell(value: object) -> str:
    return "-" if value is None else printable(str(value))


def pairs(values: Mapping[str, str]) -> str | None:
    return ",".join(f"{name}={value}" for name, value in values.items()) or None


def count_of(count: int, one: str, several: str) -> str:
    return f"{count} {one if count == 1 else several}"


@contextmanager
def progress(what: str) -> Iterator[None]:
    began_at = time.monotonic()
    if sys.stderr.isatty():
        from rich.console import Console

        with Console(stderr=True).status(what):
            yield
    else:
        print_note(f"{what} ...")
        yield
    print_note(f"{what}: done in {time.monotonic() - began_at:.1f} s")


def jobs_table(jobs: Sequence[JobSummary]) -> str:
    rows = [
        (j.id, j.queue, j.state, f"{j.succeeded}/{j.completions}", j.failed, j.message or j.reason)
        for j in jobs
    ]
    return table(("ID", "QUEUE", "STATE", "DONE", "FAILED", "NOTE"), rows)


def outcome_line(job_id: str, state: str, message: str) -> str:
    if not message:
        return f"{job_id} {state}"
    return f"{job_id} {state}: {printable(message)}"


def span(seconds: float) -> str:
    """Formats a duration to about three significant figures."""
    unit_s = next(unit for least, unit in _UNITS_S if seconds >= least)
    return format_duration(timedelta(seconds=round(seconds / unit_s) * unit_s))


_UNITS_S = ((86_400, 3600), (3600, 60), (10, 1), (0, 0.001))


def until(instant: str) -> str:
    seconds = max(0, round((datetime.fromisoformat(instant) - datetime.now(UTC)).total_seconds()))
    return f"{seconds} s" if seconds < 120 else format_duration(timedelta(seconds=seconds))
