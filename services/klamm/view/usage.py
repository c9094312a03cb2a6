"""Accounting's records, as resource-hours."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Literal

from klamm_schemas.codec import decode
from klamm_schemas.private.usage import Reading
from klamm_schemas.status import Usage

_DIGITS = 9
_ROUNDING = 1e-9


def usage_of(
    day: str, records: Mapping[str, bytes], by: Literal["hour", "day"], *, by_user: bool = False
) -> Iterator[Usage]:
    """Sums a day's records, which are keyed by `<queue>/<pool>/<hour>`."""
    seconds: dict[tuple[str, ...], dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for subject, value in records.items():
        queue, pool, hour = subject.split("/")
        period = day if by == "day" else f"{day}T{hour}:00:00Z"
        reading = decode(Reading, value)
        parts = _by_user(reading) if by_user else {"": reading.resource_seconds}
        for user, amounts in parts.items():
            for resource, amount in amounts.items():
                seconds[period, queue, pool, user][resource] += amount
    for (period, queue, pool, user), amounts in sorted(seconds.items()):
        hours = {name: round(amount / 3600, _DIGITS) for name, amount in sorted(amounts.items())}
        yield Usage(period=period, queue=queue, pool=pool, resource_hours=hours, user=user or None)


def _by_user(reading: Reading) -> dict[str, dict[str, float]]:
    """What is of no user goes under the empty name."""
    rest = {}
    for resource, total in reading.resource_seconds.items():
        left = total - sum(part.get(resource, 0) for part in reading.by_user.values())
        if left > total * _ROUNDING:
            rest[resource] = left
    return reading.by_user | {"": rest}
