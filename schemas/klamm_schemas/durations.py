"""Durations and instants as text."""

import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import lru_cache

_UNITS_MS = {"d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1_000, "ms": 1}
_NUMBER = r"[0-9]{1,15}(?:\.[0-9]{1,20})?|\.[0-9]{1,20}"
_PART = re.compile(rf"({_NUMBER}) ?(ms|[dhms]) ?")
_LONGEST = timedelta(days=36_500)
_MS = timedelta(milliseconds=1)
_EPOCH = datetime.fromtimestamp(0, UTC)


def parse_duration(text: str) -> timedelta:
    """Read `500ms`, `1h30m`, `7d` or a number of seconds."""
    parts = text.strip()
    if re.fullmatch(_NUMBER, parts):
        parts += "s"
    if not parts or _PART.sub("", parts):
        raise ValueError(
            f"{text!r} is not a duration; write 500ms, 90s, 1h30m, 7d or a number of seconds"
        )
    total_ms = round(sum(Decimal(n) * _UNITS_MS[unit] for n, unit in _PART.findall(parts)))
    if total_ms > to_ms(_LONGEST):
        raise ValueError(f"{text!r} is longer than 100 years")
    return timedelta(milliseconds=total_ms)


def format_duration(duration: timedelta) -> str:
    rest_ms = to_ms(duration)
    text = ""
    for unit, unit_ms in _UNITS_MS.items():
        count, rest_ms = divmod(rest_ms, unit_ms)
        if count:
            text += f"{count}{unit}"
    return text or "0s"


def to_ms(duration: timedelta) -> int:
    return duration // _MS


def parse_instant(text: str) -> datetime:
    """Read an ISO time that names its zone, such as `2026-01-31T08:00Z`."""
    plain = re.sub(r" *(Z|UTC|GMT)$", "Z", text.strip()[:100].upper())
    try:
        instant = datetime.fromisoformat(re.sub(r" +(?=[+-])", "", plain))
    except ValueError:
        raise ValueError(f"{text!r} is not a time; write it as in 2026-01-31T08:00Z") from None
    if instant.tzinfo is None:
        raise ValueError(f"{text!r} has no time zone; write it as in 2026-01-31T08:00Z or …+01:00")
    if not _EPOCH.year < instant.year < 3000:
        raise ValueError(f"{text!r} is not between the years 1971 and 2999")
    return instant.astimezone(UTC)


def to_epoch_ms(instant: datetime) -> int:
    return to_ms(instant - _EPOCH)


@lru_cache(maxsize=256)
def format_instant(epoch_ms: int) -> str:
    """RFC 3339 in UTC, always with milliseconds, so that the text sorts as the time does."""
    seconds, ms = divmod(epoch_ms, 1000)
    return f"{_format_second(seconds)}.{ms:03d}Z"


@lru_cache(maxsize=256)
def _format_second(epoch_s: int) -> str:
    return datetime.fromtimestamp(epoch_s, UTC).strftime("%Y-%m-%dT%H:%M:%S")
