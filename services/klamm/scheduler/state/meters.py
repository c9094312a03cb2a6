"""Counts the room that each queue's attempts hold in each pool, hour by hour."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from klamm.model.numbers import periods_between
from klamm_schemas.codec import decode
from klamm_schemas.private.records import PlacementRecord
from klamm_schemas.private.usage import METER_KEY, USER_METER_KEY, Meter

HOUR_MS = 3_600_000


@dataclass(slots=True)
class QueueMeter:
    record: Meter
    key: str
    held_milli: dict[str, int] = field(default_factory=lambda: defaultdict(int))
    attempts: int = 0
    changed_hours: set[int] = field(default_factory=set)
    """Those that have a reading to publish."""
    users: dict[str, "QueueMeter"] = field(default_factory=dict)
    """Their parts of it. Their hours are published and closed with its own."""

    def hold(self, placement: PlacementRecord, sign: int) -> None:
        self.attempts += sign
        for name, amount in placement.resources_milli:
            self.held_milli[name] += sign * amount

    def advance(self, now_ms: int) -> None:
        """Count what is held, up to this time."""
        if now_ms > self.record.until_ms:
            if self.attempts:
                self.add(self.held_milli.items(), self.record.until_ms, now_ms, sign=1)
            self.record.until_ms = now_ms

    def add(self, milli: Iterable[tuple[str, int]], from_ms: int, to_ms: int, sign: int) -> None:
        for hour, span_ms in periods_between(from_ms, to_ms, HOUR_MS):
            totals = self.record.hours.setdefault(hour, {})
            for name, amount in milli:
                totals[name] = totals.get(name, 0) + sign * amount * span_ms
            self.changed_hours.add(hour)


class Meters:
    def __init__(self) -> None:
        self.by_queue: dict[tuple[str, str], QueueMeter] = {}
        """By pool and queue."""
        self.unsaved: dict[str, Meter | None] = {}
        """The records that have changed in this step, by key."""
        self.has_news = False
        """Whether there will be a reading to publish after the usual interval."""
        self.published_at_ms: int | None = None
        self.next_closing_ms: int | None = None
        """When the first hour of an idle meter closes."""

    def restore(self, records: Mapping[str, bytes]) -> None:
        for key, value in records.items():
            if key.startswith(METER_KEY):
                record = decode(Meter, value)
                meter = QueueMeter(record, key, changed_hours=set(record.hours))
                self.by_queue[record.pool, record.queue] = meter
                self.has_news = True
        for key, value in records.items():
            if key.startswith(USER_METER_KEY):
                record = decode(Meter, value)
                # The first release closes a queue's meter, and leaves those of its users.
                if (whole := self.by_queue.get((record.pool, record.queue))) and record.user:
                    whole.users[record.user] = QueueMeter(record, key)
                else:
                    self.unsaved[key] = None

    def resume(self, pool: str, placement: PlacementRecord) -> None:
        """For a placement that was restored."""
        for meter in self._meters_of(pool, placement):
            meter.hold(placement, 1)

    def begin(self, pool: str, queue: str, user: str | None, placement: PlacementRecord) -> None:
        now_ms = placement.leased_at_ms
        placement.metered_queue, placement.metered_user = queue, user
        if (pool, queue) not in self.by_queue:
            record = Meter(pool=pool, queue=queue, until_ms=now_ms, open_from_ms=hour_of(now_ms))
            self.by_queue[pool, queue] = QueueMeter(record, f"{METER_KEY}{pool}/{queue}")
        users = self.by_queue[pool, queue].users
        if user is not None and user not in users:
            record = Meter(pool=pool, queue=queue, user=user, until_ms=now_ms, open_from_ms=0)
            users[user] = QueueMeter(record, f"{USER_METER_KEY}{pool}/{queue}/{user}")
        for meter in self._meters_of(pool, placement):
            self._change(meter, placement, 1, now_ms)

    def end(self, pool: str, placement: PlacementRecord, at_ms: int, now_ms: int) -> None:
        meters = self._meters_of(pool, placement)
        for meter in meters:
            self._change(meter, placement, -1, now_ms)
            ended_at_ms = max(at_ms, meters[0].record.open_from_ms)
            meter.add(placement.resources_milli, ended_at_ms, meter.record.until_ms, sign=-1)

    def _meters_of(self, pool: str, placement: PlacementRecord) -> list[QueueMeter]:
        """That of its queue, and then that of its user."""
        if placement.metered_queue is None:
            return []
        whole = self.by_queue[pool, placement.metered_queue]
        if placement.metered_user is None:
            return [whole]
        return [whole, whole.users[placement.metered_user]]

    def _change(
        self, meter: QueueMeter, placement: PlacementRecord, sign: int, now_ms: int
    ) -> None:
        meter.advance(now_ms)
        meter.hold(placement, sign)
        self.unsaved[meter.key] = meter.record
        self.has_news = True


def hour_of(at_ms: int) -> int:
    return at_ms - at_ms % HOUR_MS
