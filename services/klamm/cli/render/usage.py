"""What `klamm usage` prints, as a table or as CSV."""

import csv
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence

from klamm.cli.render.text import table
from klamm_schemas.status import Usage

_IN_BYTES = ("memory", "ephemeral-storage")


def usage_table(found: Sequence[Usage], by: str) -> str:
    resources = sorted({name for usage in found for name in usage.resource_hours})

    def cells(hours: Mapping[str, float]) -> list[str | None]:
        return [_cell(name, hours.get(name, 0)) for name in resources]

    rows = [(u.period, u.queue, u.pool, *cells(u.resource_hours)) for u in found]
    totals: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for usage in found:
        for name, hours in usage.resource_hours.items():
            totals[usage.queue][name] += hours
    if len(totals) < len(rows):
        rows += [("total", queue, "", *cells(hours)) for queue, hours in sorted(totals.items())]
    return table((by.upper(), "QUEUE", "POOL", *map(_title, resources)), rows)


def print_csv(found: Sequence[Usage]) -> None:
    """No name can start with a character that would make it a formula in a spreadsheet."""
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(("period", "queue", "pool", "resource", "resource_hours"))
    for usage in found:
        for name, hours in usage.resource_hours.items():
            writer.writerow((usage.period, usage.queue, usage.pool, name, f"{hours:.9f}"))


def _title(resource: str) -> str:
    unit = "GIB-HOURS" if resource in _IN_BYTES else "HOURS"
    return f"{resource.upper()}-{unit}"


def _cell(resource: str, hours: float) -> str | None:
    if not hours:
        return None
    if resource in _IN_BYTES:
        hours /= 2**30
    return f"{hours:,.2f}" if hours >= 1 else f"{hours:.5f}"
