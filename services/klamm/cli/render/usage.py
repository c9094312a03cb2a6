"""Usage as a table, and as CSV."""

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
        amounts = (hours.get(name, 0) / (2**30 if name in _IN_BYTES else 1) for name in resources)
        return [_figure(amount) if amount else None for amount in amounts]

    rows = [(u.period, u.queue, u.pool, *cells(u.resource_hours)) for u in found]
    totals: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for usage in found:
        for name, hours in usage.resource_hours.items():
            totals[usage.queue][name] += hours
    if len(totals) < len(rows):
        rows += [("total", queue, "", *cells(hours)) for queue, hours in sorted(totals.items())]
    titles = (f"{name.upper()}{'-GIB' * (name in _IN_BYTES)}-HOURS" for name in resources)
    return table((by.upper(), "QUEUE", "POOL", *titles), rows)


def print_csv(found: Sequence[Usage]) -> None:
    """No name can start with a character that would make it a formula in a spreadsheet."""
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(("period", "queue", "pool", "resource", "resource_hours"))
    for usage in found:
        for name, hours in usage.resource_hours.items():
            writer.writerow((usage.period, usage.queue, usage.pool, name, f"{hours:.9f}"))


def _figure(amount: float) -> str:
    return f"{amount:,.2f}" if amount >= 1 else f"{amount:.5f}"
