"""Accounting's records, as resource-hours."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Literal

from klamm_schemas.codec import decode
from klamm_schemas.private.usage import Reading
from klamm_schemas.status import Usage

_DIGITS = 9


def usage_of(day: str, records: Mapping[str, bytes], by: Literal["hour", "day"]) -> Iterator[Usage]:
    """Sums a day's records, which are keyed by `<queue>/<pool>/<hour>`."""
    seconds: dict[tuple[str, str, str], dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for subject, value in records.items():
        queue, pool, hour = subject.split("/")
        period = day if by == "day" else f"{day}T{hour}:00:00Z"
        for resource, amount in decode(Reading, value).resource_seconds.items():
            seconds[period, queue, pool][resource] += amount
    for (period, queue, pool), amounts in sorted(seconds.items()):
        hours = {name: round(amount / 3600, _DIGITS) for name, amount in sorted(amounts.items())}
        yield Usage(period=period, queue=queue, pool=pool, resource_hours=hours)
