"""Reads the schedules from Redis."""

from collections.abc import Sequence
from typing import Any

from klamm.view.keys import Keys
from klamm_schemas.codec import decode
from klamm_schemas.durations import format_instant
from klamm_schemas.private.schedules import (
    ScheduleRecord,
    SubmittedSchedule,
    schedule_key,
    spec_key,
)
from klamm_schemas.status import ScheduleStatus
from klamm_schemas.topics import partition_of


class ScheduleReader:
    def __init__(self, redis: Any, partitions: Sequence[Keys]) -> None:
        self._redis = redis
        self._partitions = partitions

    async def all(self) -> list[ScheduleRecord]:
        pipeline = self._redis.pipeline(transaction=False)
        for keys in self._partitions:
            pipeline.hvals(keys.schedules)
        values = (value for found in await pipeline.execute() for value in found)
        records = (decode(ScheduleRecord, value) for value in values)
        return sorted(records, key=lambda record: record.name)

    async def named(self, names: Sequence[str]) -> dict[str, ScheduleRecord]:
        """Those that exist."""
        pipeline = self._redis.pipeline(transaction=False)
        for key in map(schedule_key, names):
            pipeline.hget(self._keys(key).schedules, key)
        records = (decode(ScheduleRecord, value) for value in await pipeline.execute() if value)
        return {record.name: record for record in records}

    async def submitted(self, name: str) -> SubmittedSchedule | None:
        key = spec_key(name)
        value = await self._redis.hget(self._keys(key).schedule_specs, key)
        return decode(SubmittedSchedule, value) if value else None

    def _keys(self, key: str) -> Keys:
        return self._partitions[partition_of(key, len(self._partitions))]


def schedule_status_of(record: ScheduleRecord) -> ScheduleStatus:
    return ScheduleStatus(
        name=record.name,
        uid=record.uid,
        revision=record.revision,
        cron=record.timing.cron,
        time_zone=record.timing.time_zone,
        overlap=record.timing.overlap,
        queues=sorted({queue for queue, _ in record.targets}),
        paused=record.is_paused,
        next_at=None if record.next_at_ms is None else format_instant(record.next_at_ms),
        unfinished_runs=record.unfinished_runs,
        last_run_id=record.last_run_id,
        last_state=record.last_state,
    )
