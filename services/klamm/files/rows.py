"""Reads the table of `--each`: a row for each index, and a column for each variable.

A sweep with a title or a comment among its rows would run without complaint, and give wrong
results. So whatever may be one is refused, with its line.
"""

import re
from itertools import islice

from klamm.errors import BadInputError
from klamm.files.csv_records import SEPARATORS, Record, matches_header, read_records
from klamm.files.jobs import refuse_all
from klamm_schemas.forms import printable
from klamm_schemas.limits import MAX_ROWS

_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
"""A shell passes on no other names."""
_HEADING = re.compile(r"[^\W\d][\w ().%/-]*")
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d+)?|\.\d+)([eE][+-]?\d+)?")
_WORDS_AMONG_NUMBERS = ("", "none", "null", "na", "nan", "inf", "auto", "default", "all", "off")
_COMMENT = re.compile(r"\s*(#|// )")
_COLOUR = re.compile(r"#([0-9a-fA-F]{3}|[0-9a-fA-F]{6}|[0-9a-fA-F]{8})")
_LINES_OF_A_TITLE = 5
_SHOWN_CHARACTERS = 60


def read_rows(name: str) -> list[dict[str, str]]:
    """Every cell stays as it was typed."""
    records = list(islice(read_records(name, keep_spaces=True), MAX_ROWS + 2))
    if len(records) > MAX_ROWS + 1:
        raise BadInputError(f"{name}: has more than the limit of {MAX_ROWS} rows")
    refuse_all(
        [
            f"{name}:{record.line}: {_shown(record)} looks like a comment; "
            "remove the line, or put the cell in double quotes if it is a value"
            for record in records
            if _is_comment(record)
        ]
    )
    if len(records) < 2:
        raise BadInputError(f"{name}: has no rows; give a header, and a row for each index")
    header, *body = records
    if later := _later_header(header, body):
        is_too_wide = len(_filled(later.cells)) > len(_filled(header.cells))
        is_split = is_too_wide or any(s in later.cells[0] for s in SEPARATORS)
        remedy = "put each value in double quotes" if is_split else "move it down"
        raise BadInputError(
            f"{name}:{header.line}: {_shown(header)} looks like a title above the header in line "
            f"{later.line}; remove it, or, if line {later.line} is a row of values, {remedy}"
        )
    columns = [cell.strip() for cell in header.cells]
    faults = [f"{name}:{header.line}: {fault}" for fault in _faults_of_header(header, columns)]
    if len(columns) == 1:
        body = [_with_decimal_comma(record) for record in body]
    if not faults:
        faults = [f"{name}:{r.line}: {fault}" for r in body if (fault := _fault_of_row(r, columns))]
    names = _filled(columns)
    has_odd_names = 2 * sum(not _VARIABLE.fullmatch(name) for name in names) > len(names)
    if faults and (has_odd_names or not any(matches_header(r.cells, columns) for r in body)):
        faults.insert(1, f"{name}:{header.line}: if {_shown(header)} is a title, remove the line")
    refuse_all(faults)
    return [
        {column: cell for column, cell in zip(columns, record.cells, strict=False) if column}
        for record in body
    ]


def _shown(record: Record) -> str:
    text = record.text.strip(f"{SEPARATORS} ")
    cut = text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}…"
    return f"'{printable(cut)}'"


def _filled(cells: list[str]) -> list[str]:
    return [text for cell in cells if (text := cell.strip())]


def _is_comment(record: Record) -> bool:
    first = record.cells[0]
    if not _COMMENT.match(first) or _COLOUR.fullmatch(first):
        return False
    # A spreadsheet puts a comment in quotes too, if it holds the separator.
    stands_alone = len(record.cells) > 1 and len(_filled(record.cells)) == 1
    return stands_alone or not record.text.startswith('"')


def _later_header(first: Record, body: list[Record]) -> Record | None:
    """Returns the row that is more likely the header than the first is."""
    width = len(_filled(first.cells))
    for position, record in enumerate(body[:_LINES_OF_A_TITLE]):
        below = body[position + 1 :]
        if below and _heads_a_wider_table(record, below, width):
            return record
    is_header = _heads_numbers(body[0], body[1:]) and not _is_surely_header(first, body[0])
    return body[0] if is_header or _is_set_apart(first, body) else None


def _is_surely_header(first: Record, second: Record) -> bool:
    """Whether it names several variables, all in capitals or all without, as no title would."""
    names, below = _filled(first.cells), _filled(second.cells)
    if len(names) < max(2, len(below)) or not all(map(_VARIABLE.fullmatch, names)):
        return False
    text = "".join(names)
    return (text.isupper() or text.islower()) and not "".join(below).isupper()


def _heads_a_wider_table(record: Record, below: list[Record], width: int) -> bool:
    if record.text == '"' + record.cells[0].replace('"', '""') + '"':
        return False
    # A title may have led the reader to the wrong separator, so each is tried.
    for separator in SEPARATORS:
        names = _filled(record.text.replace('"', "").split(separator))
        if len(names) <= width or not all(map(_HEADING.fullmatch, names)):
            continue
        is_split = len(record.cells) >= len(names)
        if not is_split and (width > 1 or _reads_as_text(record.text, separator, names)):
            continue
        if all(row.text.count(separator) >= len(names) - 1 for row in below[:_LINES_OF_A_TITLE]):
            return True
    return False


def _reads_as_text(line: str, separator: str, parts: list[str]) -> bool:
    """As `echo a; echo b` does, in a table of one column."""
    return f"{separator} " in line and any(" " in part for part in parts)


def _is_set_apart(first: Record, body: list[Record]) -> bool:
    """Whether an empty line follows a lone first cell, and then a name with values below it."""
    if len(body) < 2 or len(_filled(first.cells)) > 1:
        return False
    has_gap = body[0].line > first.line + 1 and body[1].line == body[0].line + 1
    return has_gap and all(map(_VARIABLE.fullmatch, _filled(body[0].cells)))


def _heads_numbers(record: Record, below: list[Record]) -> bool:
    """Whether the row is all names, and one of them stands above nothing but numbers."""
    if len(below) < 2 or not all(map(_VARIABLE.fullmatch, _filled(record.cells))):
        return False
    columns = zip(record.cells, *(row.cells for row in below), strict=False)
    return any(
        name.strip().lower() not in _WORDS_AMONG_NUMBERS and all(map(_NUMBER.fullmatch, values))
        for name, *values in columns
    )


def _faults_of_header(header: Record, columns: list[str]) -> list[str]:
    names = _filled(columns)
    if all(_NUMBER.fullmatch(name) for name in names):
        return [f"{_shown(header)} is no header; the first row must name the variables"]
    faults, seen = [], set()
    for name in names:
        if not _VARIABLE.fullmatch(name):
            usable = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")
            example = f", as in {usable}" if _VARIABLE.fullmatch(usable) else ""
            rule = "use A-Z, a-z, _ and, after the first, digits"
            faults.append(printable(f"{name!r} cannot name a variable; {rule}{example}"))
        elif name.startswith("KLAMM_"):
            faults.append(printable(f"{name}: names that start with KLAMM_ are Klamm's own"))
        elif name in seen:
            faults.append(printable(f"{name}: is given twice"))
        seen.add(name)
    return faults


def _with_decimal_comma(record: Record) -> Record:
    """Where `;` separates, `0,5` needs no quotes, and a lone column has no `;` to show for it."""
    return record._replace(cells=[record.text]) if _NUMBER.fullmatch(record.text) else record


def _fault_of_row(record: Record, columns: list[str]) -> str | None:
    cells = record.cells
    if any("\0" in cell for cell in cells):
        return "holds a NUL character, which no variable can"
    if [cell.strip() for cell in cells] == columns:
        return "repeats the header; remove the line"
    if any(columns[len(cells) :]):
        return f"{_shown(record)} has no cell for {_filled(columns[len(cells) :])[0]}"
    if matches_header(cells, columns):
        return None
    if len(cells) <= len(columns):
        return f"{_shown(record)} has a value in a column that the header does not name"
    return (
        f"{_shown(record)} has {len(cells)} cells, and the header has {len(columns)}; "
        "put a value that holds the separator in double quotes"
    )
