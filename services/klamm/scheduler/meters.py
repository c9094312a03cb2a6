"""Counts the room that each queue's attempts hold in each pool, hour by hour.

A meter is stored in the transaction that changes the placements, so no crash can count an attempt
twice. Its readings are totals, published after the commit, so a repeat is harmless. An hour stays
open for another hour, since news of an attempt's end may be late. It is published once more as
it closes, and forgotten only in a later step, which shows that the last reading was written.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from klamm.runtime.core import Batch, earliest
from klamm_schemas.codec import decode
from klamm_schemas.durations import format_instant
from klamm_schemas.private.records import Placement
from klamm_schemas.private.usage import METER_KEY, HourlyUsage, Meter, Reading
from klamm_schemas.topics import USAGE

HOUR_MS = 3_600_000
_INTERVAL_MS = 5000


@dataclass(slots=True)
class _Running:
    meter: Meter
    key: str
    held_milli: Counter[str] = field(default_factory=Counter)
    attempts: int = 0
    changed: set[int] = field(default_factory=set)
    """The hours that have a reading to publish."""

    def hold(self, placement: Placement, sign: int) -> None:
        self.attempts += sign
        for name, amount in placement.resources_milli:
            self.held_milli[name] += sign * amount

    def advance(self, now_ms: int) -> None:
        if now_ms > self.meter.until_ms:
            if self.attempts:
                self.add(self.held_milli.items(), self.meter.until_ms, 1, now_ms)
            self.meter.until_ms = now_ms

    def add(self, milli: Iterable[tuple[str, int]], from_ms: int, sign: int, to_ms: int) -> None:
        while from_ms < to_ms:
            hour = _hour_of(from_ms)
            span_ms = min(to_ms, hour + HOUR_MS) - from_ms
            totals = self.meter.hours.setdefault(hour, {})
            for name, amount in milli:
                totals[name] = totals.get(name, 0) + sign * amount * span_ms
            self.changed.add(hour)
            from_ms += span_ms


class Meters:
    def __init__(self) -> None:
        self._meters: dict[tuple[str, str], _Running] = {}
        self._published_at_ms: int | None = None
        self._is_due = False
        self._closing_at_ms: int | None = None

    def restore(self, records: Mapping[str, bytes]) -> None:
        for key, value in records.items():
            if key.startswith(METER_KEY):
                meter = decode(Meter, value)
                self._meters[meter.pool, meter.queue] = _Running(meter, key, changed={*meter.hours})
                self._is_due = True

    def resume(self, pool: str, placement: Placement) -> None:
        if placement.metered_queue is not None:
            self._meters[pool, placement.metered_queue].hold(placement, 1)

    def begin(self, pool: str, queue: str, placement: Placement, batch: Batch) -> None:
        now_ms, placement.metered_queue = placement.leased_at_ms, queue
        if (running := self._meters.get((pool, queue))) is None:
            meter = Meter(pool=pool, queue=queue, until_ms=now_ms, open_from_ms=_hour_of(now_ms))
            running = self._meters[pool, queue] = _Running(meter, f"{METER_KEY}{pool}/{queue}")
        self._change(running, placement, 1, batch, now_ms)

    def end(self, pool: str, placement: Placement, at_ms: int, batch: Batch, now_ms: int) -> None:
        """`at_ms` is by the node's clock."""
        if placement.metered_queue is None:
            return
        running = self._meters[pool, placement.metered_queue]
        self._change(running, placement, -1, batch, now_ms)
        # An attempt that seems to have started before its lease shows how far behind that is.
        behind_ms = max(0, placement.leased_at_ms - (placement.started_at_ms or at_ms))
        ended_at_ms = max(at_ms + behind_ms, placement.leased_at_ms, running.meter.open_from_ms)
        running.add(placement.resources_milli, ended_at_ms, -1, running.meter.until_ms)

    def publish(self, batch: Batch, now_ms: int) -> int | None:
        """Returns when to call it again."""
        if self._published_at_ms is None or now_ms < self._published_at_ms:
            # After a restore, the ends that were reported meanwhile are read first.
            self._published_at_ms = now_ms
        if (due_ms := self._due_ms(self._published_at_ms)) is not None and due_ms <= now_ms:
            self._published_at_ms, self._is_due, self._closing_at_ms = now_ms, False, None
            for running in list(self._meters.values()):
                self._read(running, batch, now_ms)
        return self._due_ms(self._published_at_ms)

    def _due_ms(self, published_at_ms: int) -> int | None:
        return published_at_ms + _INTERVAL_MS if self._is_due else self._closing_at_ms

    def _change(
        self, running: _Running, placement: Placement, sign: int, batch: Batch, now_ms: int
    ) -> None:
        running.advance(now_ms)
        running.hold(placement, sign)
        batch.put(running.key, running.meter)
        self._is_due = True

    def _read(self, running: _Running, batch: Batch, now_ms: int) -> None:
        meter = running.meter
        running.advance(now_ms)
        for hour in [h for h in meter.hours if h < meter.open_from_ms and h not in running.changed]:
            del meter.hours[hour]
        meter.open_from_ms = max(meter.open_from_ms, _hour_of(now_ms - HOUR_MS))
        closing = {hour for hour in meter.hours if hour < meter.open_from_ms}
        if changed := sorted(running.changed | closing):
            meter.revision += 1
            batch.put(running.key, meter)
        for hour in changed:
            seconds = {name: total / 1e6 for name, total in meter.hours[hour].items() if total > 0}
            reading = Reading(revision=meter.revision, resource_seconds=seconds)
            usage = HourlyUsage(
                queue=meter.queue, pool=meter.pool, hour=format_instant(hour), reading=reading
            )
            batch.publish(USAGE, meter.queue, usage)
        running.changed.clear()

        if running.attempts or closing:
            self._is_due = True
        elif meter.hours:
            self._closing_at_ms = earliest(self._closing_at_ms, min(meter.hours) + 2 * HOUR_MS)
        else:
            del self._meters[meter.pool, meter.queue]
            batch.delete(running.key)


def _hour_of(at_ms: int) -> int:
    return at_ms - at_ms % HOUR_MS
