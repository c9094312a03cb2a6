"""Keeps the latest of the scheduler's readings for each hour, queue and pool.

No record is made from another, so a table that Faust has not wholly restored cannot lose an hour.
"""

from collections.abc import MutableMapping
from datetime import datetime

from klamm_schemas.codec import decode, encode
from klamm_schemas.private.usage import HourlyUsage, Reading


def keep(hours: MutableMapping[bytes, bytes], usage: HourlyUsage) -> None:
    start = datetime.fromisoformat(usage.hour)
    key = f"{start.date()}/{usage.queue}/{usage.pool}/{start.hour:02d}".encode()
    stored = hours.get(key)
    if stored is None or decode(Reading, stored).revision < usage.reading.revision:
        hours[key] = encode(usage.reading)
