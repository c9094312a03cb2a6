"""Reads nodes and jobs for a simulation from CSV."""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any, TypeVar

from pydantic import ValidationError

from klamm.errors import BadInputError
from klamm.files.csv_records import matches_header, read_records
from klamm.files.jobs import MOST_FAULTS, refuse_all
from klamm.files.traces import TRACE_COLUMNS, from_trace
from klamm_schemas.forms import printable, problems, suggestion
from klamm_schemas.scenario import NodeGroup, Step
from klamm_schemas.values import as_pairs

T = TypeVar("T")
Row = dict[str, str]

_RESOURCES = ("cpu", "memory", "gpu")
_OTHER_RESOURCE = "resources."
_NODE_COLUMNS = ("name", "count", "pool", "labels", "taints", *_RESOURCES)
_JOB_COLUMNS = (
    *("id", "at", "duration", "queue", "user", "priority", "preemptible", "completions"),
    "min_parallelism",
    *("parallelism", "gang", "gang_label", "timeout", "node_selector", "tolerations"),
    *_RESOURCES,
)
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def read_nodes(name: str) -> list[NodeGroup]:
    def node(row: Row, line: int) -> NodeGroup:
        fields = _with_resources(row) | {"numbered": "count" in row}
        return NodeGroup.model_validate(fields | {"labels": _pairs(row, "labels")})

    rows = _rows(name, _NODE_COLUMNS, required="name")
    _check_unique(name, rows, "name")
    return _convert(name, rows, node)


def read_jobs(name: str) -> list[Step]:
    """`at` is a duration from the start, or a time, of which the earliest is the start."""
    rows = _rows(name, _JOB_COLUMNS, required="duration")
    _check_unique(name, rows, "id")
    first = min(filter(None, _convert(name, rows, lambda row, _: _time(row))), default=None)

    def step(row: Row, line: int) -> Step:
        job = {"id": f"line-{line}", "command": "true"} | _with_resources(row)
        job["node_selector"] = _pairs(row, "node_selector")
        at, duration, time = job.pop("at", 0), job.pop("duration", None), _time(row)
        if duration is None:
            raise ValueError("duration: is required")
        if time and first:
            at = (time - first).total_seconds()
        command = {"type": "submit", "job": job}
        return Step.model_validate({"at": at, "duration": duration, "command": command})

    return _convert(name, rows, step)


def _time(row: Row) -> datetime | None:
    if not _DATE.match(text := row.get("at", "")):
        return None
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(f"at: {text!r} is not a time such as 2026-01-31T08:00:00Z") from None
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def _with_resources(row: Row) -> dict[str, Any]:
    named = {
        c: c.removeprefix(_OTHER_RESOURCE)
        for c in row
        if c.startswith((*_RESOURCES, _OTHER_RESOURCE))
    }
    rest: dict[str, Any] = {column: text for column, text in row.items() if column not in named}
    return rest | {"resources": {name: row[column] for column, name in named.items()}}


def _pairs(row: Row, column: str) -> object:
    try:
        return as_pairs(row.get(column, ""))
    except ValueError as error:
        raise ValueError(f"{column}: {error}") from None


def _convert(name: str, rows: dict[int, Row], convert: Callable[[Row, int], T]) -> list[T]:
    items, faults = [], []
    for line, row in rows.items():
        try:
            items.append(convert(row, line))
        except ValidationError as error:
            for problem in problems(error):
                column = [str(p) for p in problem.path if p not in ("command", "job", "resources")]
                faults.append(f"{name}:{line}: {''.join(column[:1]) or 'the row'}: {problem.cause}")
        except ValueError as error:
            faults.append(f"{name}:{line}: {printable(str(error))}")
    refuse_all(faults)
    return items


def _check_unique(name: str, rows: dict[int, Row], column: str) -> None:
    first: dict[str, int] = {}
    faults = []
    for line, row in rows.items():
        if column not in row:
            continue
        value = row[column]
        if first.setdefault(value, line) != line:
            faults.append(
                f"{name}:{line}: {column}: {printable(value)} repeats line {first[value]}"
            )
    refuse_all(faults)


def _rows(name: str, known: Sequence[str], required: str) -> dict[int, Row]:
    """Returns the rows by line number, without their empty cells."""
    records = read_records(name)
    line, header, _ = next(records, (1, [], ""))
    columns = [c if c.startswith(_OTHER_RESOURCE) else c.lower().replace(" ", "_") for c in header]
    is_trace = "cpu_milli" in columns
    known = TRACE_COLUMNS if is_trace else known
    faults = []
    for position, column in enumerate(columns):
        if column and column not in known and not column.startswith(_OTHER_RESOURCE):
            hint = suggestion(column, known) or f"; the columns are {', '.join(known)}"
            faults.append(f"{name}:{line}: {printable(header[position])}: unknown column{hint}")
        elif column and column in columns[:position]:
            faults.append(f"{name}:{line}: {printable(header[position])}: is given twice")
    if not faults and header and required not in columns and not is_trace:
        faults.append(f"{name}:{line}: there is no column {required}")
    refuse_all(faults[:MOST_FAULTS])

    rows = {}
    for line, cells, _ in records:
        if not matches_header(cells, columns):
            faults.append(f"{name}:{line}: has {len(cells)} cells, which do not match the header")
        rows[line] = {column: cell for column, cell in zip(columns, cells, strict=False) if cell}
    refuse_all(faults)
    if not rows:
        raise BadInputError(f"{name}: has no rows")
    if is_trace:
        return dict(zip(rows, _convert(name, rows, lambda row, _: from_trace(row)), strict=True))
    return rows
