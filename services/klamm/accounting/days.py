"""Folds the scheduler's hourly readings into one record for each day, queue and pool."""

from datetime import datetime

from klamm_schemas.codec import decode, encode
from klamm_schemas.private.usage import DailyUsage, HourlyUsage


def key_of(usage: HourlyUsage) -> bytes:
    return f"{datetime.fromisoformat(usage.hour).date()}/{usage.queue}/{usage.pool}".encode()


def fold(stored: bytes | None, usage: HourlyUsage) -> bytes | None:
    """The day's new record, or None if the reading is a repeat or has been overtaken."""
    day = decode(DailyUsage, stored) if stored else DailyUsage()
    hour = datetime.fromisoformat(usage.hour).hour
    if hour in day.hours and day.hours[hour].revision >= usage.reading.revision:
        return None
    day.hours[hour] = usage.reading
    return encode(day)
