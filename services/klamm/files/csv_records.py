"""Splits CSV into cells, as a spreadsheet or an export leaves it."""

import csv
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from klamm.errors import BadInputError
from klamm.files.documents import read_text

SEPARATORS = ",;\t|"

_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t ]*\n', re.IGNORECASE)
_WORKBOOKS = (".xlsx", ".xls", ".ods", ".numbers")


class Record(NamedTuple):
    line: int
    cells: list[str]
    text: str
    """Its first line, as it stands in the file."""


def read_records(name: str, *, keep_spaces: bool = False) -> Iterator[Record]:
    """Yields the rows that are not empty, of which the first is the header.

    With `keep_spaces`, a cell loses only the spaces after a separator, and only if the header shows
    that the file is laid out so.
    """
    if name.lower().endswith(_WORKBOOKS):
        raise BadInputError(f"{name}: is a workbook; save the sheet as CSV")
    text, skipped = read_text(name), 0
    if stated := _SEPARATOR_LINE.match(text):
        text, skipped = text[stated.end() :], 1
    header = text.lstrip().partition("\n")[0].rstrip(" ")
    separator = stated[1] if stated else max(SEPARATORS, key=header.count)
    is_padded = 0 < header.count(f"{separator} ") == header.rstrip(separator).count(separator)
    lines = text.split("\n")
    reader = csv.reader(
        (f"{line}\n" for line in lines),
        delimiter=separator,
        skipinitialspace=is_padded or not keep_spaces,
        strict=True,
    )
    start = 0
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                yield Record(skipped + start + 1, cells if keep_spaces else stripped, lines[start])
            start = reader.line_num
    except csv.Error as error:
        raise BadInputError(f"{name}:{skipped + start + 1}: not valid CSV: {error}") from None


def matches_header(cells: Sequence[str], columns: Sequence[str]) -> bool:
    """A spreadsheet may add empty cells that have no column, but no value may lack one."""
    named = {position for position, column in enumerate(columns) if column}
    filled = {position for position, cell in enumerate(cells) if cell.strip()}
    return len(cells) >= len(named) and filled <= named
