"""Accounting's records, as resource-hours."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Literal

from klamm_schemas.codec import decode
from klamm_schemas.private.usage import DailyUsage
from klamm_schemas.status import Usage

_DIGITS = 9


def usage_of(
    day: str, records: Mapping[tuple[str, str], bytes], by: Literal["hour", "day"]
) -> Iterator[Usage]:
    """`records` is by queue and pool."""
    seconds: dict[tuple[str, str, str], dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for (queue, pool), value in records.items():
        for hour, reading in decode(DailyUsage, value).hours.items():
            period = day if by == "day" else f"{day}T{hour:02d}:00:00Z"
            for resource, amount in reading.resource_seconds.items():
                seconds[period, queue, pool][resource] += amount
    for (period, queue, pool), amounts in sorted(seconds.items()):
        hours = {name: round(amount / 3600, _DIGITS) for name, amount in sorted(amounts.items())}
        yield Usage(period=period, queue=queue, pool=pool, resource_hours=hours)
