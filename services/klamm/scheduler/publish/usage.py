"""Stores the meters, and publishes their readings for accounting.

A meter is stored in the transaction that changes the placements, so no crash can count an attempt
twice. Its readings are totals, published after the commit, so a repeat is harmless. An hour stays
open for another hour, since news of an attempt's end may be late. It is published once more as
it closes, and forgotten only in a later step, which shows that the last reading was written.
"""

from itertools import islice

from klamm.model.numbers import earliest
from klamm.runtime.core import Batch
from klamm.scheduler.state.meters import HOUR_MS, Meters, QueueMeter, hour_of
from klamm_schemas.durations import format_instant
from klamm_schemas.private.usage import HourlyUsage, Meter, Reading
from klamm_schemas.topics import USAGE

_INTERVAL_MS = 5000
_MOST_USERS = 1000
"""Of one queue in one hour, since they share a record. The others count as no user."""


def publish(meters: Meters, batch: Batch) -> int | None:
    batch.state.update(meters.unsaved)
    meters.unsaved.clear()

    now_ms = batch.now_ms
    if meters.published_at_ms is None or now_ms < meters.published_at_ms:
        # After a restore, the ends that were reported meanwhile are read first.
        meters.published_at_ms = now_ms
    due_ms = _due_ms(meters, meters.published_at_ms)
    if due_ms is not None and due_ms <= now_ms:
        meters.published_at_ms = now_ms
        meters.has_news = False
        meters.next_closing_ms = None
        for meter in list(meters.by_queue.values()):
            _read(meters, meter, batch)
    return _due_ms(meters, meters.published_at_ms)


def _due_ms(meters: Meters, published_at_ms: int) -> int | None:
    return published_at_ms + _INTERVAL_MS if meters.has_news else meters.next_closing_ms


def _read(meters: Meters, meter: QueueMeter, batch: Batch) -> None:
    record = meter.record
    meter.advance(batch.now_ms)
    for hour in _closed_hours(record) - meter.changed_hours:
        del record.hours[hour]
    _follow_with_users(meter, batch)
    record.open_from_ms = max(record.open_from_ms, hour_of(batch.now_ms - HOUR_MS))
    closing = _closed_hours(record)
    if hours := sorted(meter.changed_hours | closing):
        record.revision += 1
        batch.put(meter.key, record)
    for hour in hours:
        batch.publish(USAGE, record.queue, _usage_in(hour, meter))
    meter.changed_hours.clear()

    if meter.attempts or closing:
        meters.has_news = True
    elif record.hours:
        meters.next_closing_ms = earliest(meters.next_closing_ms, min(record.hours) + 2 * HOUR_MS)
    else:
        del meters.by_queue[record.pool, record.queue]
        batch.delete(meter.key)


def _follow_with_users(whole: QueueMeter, batch: Batch) -> None:
    for user, meter in list(whole.users.items()):
        record = meter.record
        meter.advance(batch.now_ms)
        meter.changed_hours.clear()
        for hour in record.hours.keys() - whole.record.hours.keys():
            del record.hours[hour]
            batch.put(meter.key, record)
        if not (meter.attempts or record.hours):
            del whole.users[user]
            batch.delete(meter.key)


def _closed_hours(record: Meter) -> set[int]:
    return {hour for hour in record.hours if hour < record.open_from_ms}


def _seconds_in(hour: int, record: Meter) -> dict[str, float]:
    # The totals are in thousandths of a resource, times milliseconds.
    return {name: total / 1e6 for name, total in record.hours.get(hour, {}).items() if total > 0}


def _usage_in(hour: int, meter: QueueMeter) -> HourlyUsage:
    record, seconds = meter.record, _seconds_in(hour, meter.record)
    parts = ((user, _seconds_in(hour, own.record)) for user, own in meter.users.items())
    by_user = dict(islice(((user, part) for user, part in parts if part), _MOST_USERS))
    return HourlyUsage(
        queue=record.queue,
        pool=record.pool,
        hour=format_instant(hour),
        reading=Reading(revision=record.revision, resource_seconds=seconds, by_user=by_user),
    )
