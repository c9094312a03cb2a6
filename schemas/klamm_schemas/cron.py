"""Cron expressions and time zones."""

from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from klamm_schemas.durations import to_epoch_ms
from klamm_schemas.forms import suggestion
from klamm_schemas.names import as_text

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_LONGEST = 200
_ANY_TIME = datetime(2026, 1, 1, tzinfo=UTC)


def as_cron(value: object) -> str:
    # Only now, since most commands and services read no schedule.
    from cronsim import CronSimError

    text = " ".join(as_text(value).split())
    if len(text) > _LONGEST:
        raise ValueError(f"is {len(text)} characters long; the limit is {_LONGEST}")
    if "TZ=" in text:
        raise ValueError(f"{text!r} names a time zone, which has a field of its own")
    try:
        first = next(_times(text, _ANY_TIME), None)
    except CronSimError as error:
        raise ValueError(
            f"{text!r} is no cron expression: {str(error).lower()}; "
            "write minute, hour, day of month, month and day of week, as in '30 2 * * *'"
        ) from None
    if first is None:
        raise ValueError(f"{text!r} names no time that ever comes")
    return text


def as_zone(value: object) -> str:
    """Its name as the database spells it."""
    name = as_text(value).strip()
    if name.lower() not in _zones():
        known = _zones().values()
        same_city = [zone for zone in known if zone.lower().endswith(f"/{name.lower()}")]
        hint = f"; did you mean {same_city[0]!r}?" if same_city else suggestion(name, known)
        raise ValueError(f"{name!r} is no time zone{hint or '; write one such as Europe/Berlin'}")
    return _zones()[name.lower()]


def next_time_ms(cron: str, zone: str, after_ms: int) -> int | None:
    """A fixed time that a change of clocks skips comes when the gap ends, and one that it repeats
    comes only the first time."""
    start = datetime.fromtimestamp(after_ms // 1000, UTC if zone == "UTC" else ZoneInfo(zone))
    # From within a repeated hour, the library can give that first time again.
    return next((at for at in map(to_epoch_ms, _times(cron, start)) if at > after_ms), None)


def _times(cron: str, after: datetime) -> Iterator[datetime]:
    from cronsim import CronSim

    # Kubernetes takes a question mark for an asterisk.
    return CronSim(_NICKNAMES.get(cron.lower(), cron).replace("?", "*"), after)


@cache
def _zones() -> dict[str, str]:
    """By the name in lower case. `localtime` would differ from one machine to the next."""
    return {name.lower(): name for name in sorted(available_timezones() - {"localtime"})}
