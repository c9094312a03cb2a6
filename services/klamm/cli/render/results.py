"""What `klamm results` prints: each index with its variables and its result."""

import csv
import re
import sys
from collections.abc import Sequence
from types import SimpleNamespace

from klamm.cli.render.text import count_of, table
from klamm_schemas.forms import printable
from klamm_schemas.status import IndexResult, JobResults

# A spreadsheet may trim a cell first, and may read the full-width signs as the plain ones.
_FORMULA = re.compile(r"[\t\r\n]|\s*[-=+@\uff0d\uff1d\uff0b\uff20]")
_NEGATIVE_NUMBER = re.compile(r"-([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")


def results_table(results: Sequence[IndexResult]) -> str:
    header, rows = _cells(results, "INDEX", "RESULT")
    return table([*map(printable, header)], rows)


def print_results_csv(results: Sequence[IndexResult]) -> None:
    sys.stdout.buffer.write(results_csv(results, is_terminal=sys.stdout.isatty()))
    sys.stdout.buffer.flush()


def results_csv(results: Sequence[IndexResult], *, is_terminal: bool = False) -> bytes:
    header, rows = _cells(results, "index", "result")
    lines: list[str] = []
    # The writer quotes only the line breaks that its own lines end with, so those are cut later.
    writer = csv.writer(SimpleNamespace(write=lines.append), lineterminator="\r\n")
    every_row: list[Sequence[str | None]] = [header, *rows]
    for row in every_row:
        cells = [defused(cell or "") for cell in row]
        writer.writerow(["".join(map(printable, c)) for c in cells] if is_terminal else cells)
    return "".join(line[:-2] + "\n" for line in lines).encode()


def results_notes(results: JobResults) -> list[str]:
    """What a reader must know before taking the table for that of one whole job."""
    notes = []
    if len(results.jobs) > 1:
        notes.append(f"These are the results of {', '.join(results.jobs)} together.")
    if results.has_deleted_jobs:
        notes.append("A job of this chain of reruns has been deleted, and its results with it.")
    if results.missing:
        count = count_of(results.missing, "index", "indexes")
        when = "" if results.finished else " yet"
        notes.append(f"There is no row{when} for {count}: {printable(results.missing_indexes)}")
    return notes


def _cells(
    results: Sequence[IndexResult], index: str, result: str
) -> tuple[list[str], list[list[str | None]]]:
    """Returns the header and the rows. `index` and `result` are the titles of those columns."""
    names = list(dict.fromkeys(name for row in results for name in row.env))
    titles = []
    for name in names:
        title = name
        if name in (index, result):
            while title in names:
                title = f"env.{title}"
        titles.append(title)
    rows = [
        # `echo` ends a result with a line break, after which a number would be read as text.
        [str(row.index), *map(row.env.get, names), row.result and row.result.rstrip("\r\n")]
        for row in results
    ]
    return [index, *titles, result], rows


def defused(cell: str) -> str:
    if _FORMULA.match(cell) and not _NEGATIVE_NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell
