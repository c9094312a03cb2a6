"""What `klamm usage` prints, as a table or as CSV."""

import csv
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence

from klamm.cli.render.results import defused
from klamm.cli.render.text import table
from klamm.wording.hours import IN_BYTES, hours_figure
from klamm_schemas.status import Usage

_Row = tuple[str | None, ...]


def usage_table(found: Sequence[Usage], by: str, *, by_user: bool = False) -> str:
    resources = sorted({name for usage in found for name in usage.resource_hours})

    def row(period: str, queue: str, pool: str, user: str, hours: Mapping[str, float]) -> _Row:
        users = [user or None] if by_user else []
        cells = (hours_figure(name, hours.get(name, 0)) for name in resources)
        return period, queue, pool, *users, *cells

    rows = [row(u.period, u.queue, u.pool, u.user or "", u.resource_hours) for u in found]
    totals: dict[tuple[str, str], dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for usage in found:
        for name, hours in usage.resource_hours.items():
            totals[usage.queue, usage.user or ""][name] += hours
    if len(totals) < len(rows):
        rows += [row("total", queue, "", user, h) for (queue, user), h in sorted(totals.items())]
    users = ["USER"] if by_user else []
    return table((by.upper(), "QUEUE", "POOL", *users, *map(_title, resources)), rows)


def print_csv(found: Sequence[Usage], *, by_user: bool = False) -> None:
    """Only a user's name can start with a character that makes it a formula in a spreadsheet."""
    writer = csv.writer(sys.stdout, lineterminator="\n")
    titles = ["user"] if by_user else []
    writer.writerow(("period", "queue", "pool", *titles, "resource", "resource_hours"))
    for usage in found:
        users = [defused(usage.user or "")] if by_user else []
        for name, hours in usage.resource_hours.items():
            writer.writerow((usage.period, usage.queue, usage.pool, *users, name, f"{hours:.9f}"))


def _title(resource: str) -> str:
    unit = "GIB-HOURS" if resource in IN_BYTES else "HOURS"
    return f"{resource.upper()}-{unit}"
