"""Projects one partition. Offsets are saved with the changes, so each change is made once."""

import asyncio
import time
from collections import deque
from typing import Any, NamedTuple

import structlog
from aiokafka.errors import KafkaError
from redis.exceptions import RedisError

from klamm.errors import BadInputError
from klamm.projector import changes
from klamm.projector.changes import Change
from klamm.projector.evictions import Evictions
from klamm.projector.marks import Marks
from klamm.projector.writer import Writer
from klamm.runtime.core import Record
from klamm.runtime.kafka.clients import IDLE_POLL_MS, Clients
from klamm.runtime.kafka.layout import TOMBSTONES_KEPT_MS
from klamm.runtime.kafka.read_progress import ReadProgress
from klamm.runtime.kafka.reading import OffsetRange, follow, offset_ranges
from klamm.runtime.telemetry import Telemetry
from klamm.service.wall_clock import now_ms
from klamm.view.connection import reconnect
from klamm.view.cursor import Cursor
from klamm.view.keys import Keys
from klamm.view.replacement import check_not_replaced
from klamm.view.server import NO_CLUSTER, describe_server
from klamm_schemas.durations import to_ms
from klamm_schemas.topics import CATALOG, EVENTS, JOB_PROGRESS, LOGS, PROJECTED, USAGE_BY_HOUR

_PAUSE_S = 0.02
_BUSY_PAUSE_S = 0.1
"""Between writes. The longer the pause, the more changes of a short job become one."""
_FEW_CHANGES = 20
_MOST_HELD_BATCHES = 20
_WENT_BACK = "Kafka no longer has records that the view was made of"

log = structlog.get_logger()


class _Held(NamedTuple):
    """Records of jobs that wait for the events and logs written before them, so that a job is
    never shown as finished without its last attempt."""

    records: list[Record]
    position: int
    needs: dict[str, int]


class _Goal(NamedTuple):
    """Where the topics ended at some moment. A view that gets there is current as of then."""

    at: float
    ends: dict[str, int]


class ProjectorWorker:
    def __init__(self, clients: Clients, redis: Any, keys: Keys, compresses: bool) -> None:
        self._clients = clients
        self._redis = redis
        self._keys = keys
        self._compresses = compresses
        self._writer = Writer(redis, keys)
        self._evictions = Evictions(redis)
        self._topic_partitions = {
            topic.name: clients.topic_partition(topic.name, keys.partition) for topic in PROJECTED
        }
        self._marks = Marks(self._topic_partitions, {})
        self._telemetry = Telemetry("projector", keys.partition)
        self._progress: ReadProgress | None = None
        self._goal: _Goal | None = None
        self._was_cut_off = False
        self.positions: dict[str, int] = {}

    def why_not_ready(self) -> str | None:
        if self._progress is None:
            return "catching up"
        return "the broker does not answer" if self._progress.is_stalled else None

    async def serve(self) -> None:
        try:
            if (await describe_server(self._redis)).is_cluster:
                raise BadInputError(NO_CLUSTER)
            saved = await self._writer.take_over()
            await check_not_replaced(self._clients, self._keys.cluster_id)
            while True:
                ends = await self._start(saved)
                async with self._clients.consumer() as consumer:
                    follow(
                        consumer, {self._topic_partitions[t]: p for t, p in self.positions.items()}
                    )
                    await self._project(consumer, ends)
                log.warning("rebuilding the view", cause="Redis has evicted keys")
                saved = {}
        except RedisError:
            await reconnect(self._redis)
            raise
        finally:
            self._progress = None
            self._telemetry.close()

    async def _start(self, saved: dict[bytes, bytes]) -> dict[str, int]:
        """Goes on from a saved cursor if it can, and else clears the view. Returns where the topics
        end."""
        self._progress = self._goal = None
        found = await offset_ranges(self._clients, list(self._topic_partitions.values()))
        ranges = {topic: found[tp] for topic, tp in self._topic_partitions.items()}
        cursor, self._marks = Cursor.of(saved), Marks(self._topic_partitions, saved)
        positions = {topic: int(saved.get(topic.encode(), 0)) for topic in ranges}
        # Tombstones written since an old cursor may be gone, and deleted jobs would stay for ever.
        is_recent = now_ms() - cursor.saved_at_ms < TOMBSTONES_KEPT_MS // 2
        if is_recent and not await self._has_kafka_gone_back(positions, ranges):
            await self._writer.recount_if_needed(cursor)
        else:
            await self._writer.clear()
            cursor, positions = Cursor(evictions=self._writer.evictions), {}
            self._marks = Marks(self._topic_partitions, {})
        self._evictions.resume(cursor)
        self.positions = {t: max(positions.get(t, 0), ranges[t].start) for t in ranges}
        return {topic: offsets.end for topic, offsets in ranges.items()}

    async def _has_kafka_gone_back(
        self, positions: dict[str, int], ranges: dict[str, OffsetRange]
    ) -> bool:
        is_shorter = any(position > ranges[topic].end for topic, position in positions.items())
        if is_shorter or await self._marks.are_overwritten(self._clients):
            log.warning("rebuilding the view", cause=_WENT_BACK)
            return True
        return False

    async def _project(self, consumer: Any, ends: dict[str, int]) -> None:
        """Returns when the view must be rebuilt."""
        held: deque[_Held] = deque()
        job_progress = self._topic_partitions[JOB_PROGRESS.name]
        progress = ReadProgress(consumer, self._topic_partitions[EVENTS.name])
        began_at = time.monotonic()
        while not await self._evictions.is_repair_due():
            records = await self._poll(
                consumer, progress, is_idle=bool(self._progress and not held)
            )
            read = {
                topic: await consumer.position(tp) for topic, tp in self._topic_partitions.items()
            }
            known = {
                topic: consumer.highwater(tp) or ends[topic]
                for topic, tp in self._topic_partitions.items()
            }
            progress.clock(read[EVENTS.name])
            if self._goal is None and not progress.is_stalled:
                self._goal = _Goal(time.monotonic(), known)
            batch = self._changes_beside_jobs(records)

            if records[JOB_PROGRESS.name] or not held:
                needs = {topic.name: known[topic.name] for topic in (EVENTS, LOGS)}
                held.append(_Held(records[JOB_PROGRESS.name], read[JOB_PROGRESS.name], needs))
            positions = read | {JOB_PROGRESS.name: self.positions[JOB_PROGRESS.name]}
            while held and _has_reached(read, held[0].needs):
                released = held.popleft()
                batch += changes.of_progress(self._keys, released.records, self._compresses)
                positions[JOB_PROGRESS.name] = released.position
            if len(held) >= _MOST_HELD_BATCHES:
                consumer.pause(job_progress)
            else:
                consumer.resume(job_progress)

            is_ready = _has_reached(positions, ends)
            await self._save(batch, positions, is_ready=is_ready)
            if is_ready and self._progress is None:
                self._progress = progress
                self._telemetry.restored(time.monotonic() - began_at)
            for topic, position in positions.items():
                self._telemetry.lags(topic, known[topic] - position)
            is_busy = len(batch) > _FEW_CHANGES and _has_reached(read, known)
            pause_s = _BUSY_PAUSE_S if is_busy else _PAUSE_S
            await asyncio.sleep(pause_s if is_ready and not held else 0)

    async def _poll(
        self, consumer: Any, progress: ReadProgress, *, is_idle: bool
    ) -> dict[str, list[Record]]:
        fetched = await consumer.getmany(timeout_ms=IDLE_POLL_MS if is_idle else 50)
        self._was_cut_off |= progress.is_stalled
        if self._was_cut_off and fetched:
            # The consumer itself notices only a topic that is now shorter than its position.
            if await self._marks.are_overwritten(self._clients):
                raise KafkaError(_WENT_BACK)
            self._was_cut_off = False
        records = {topic: fetched.get(tp, []) for topic, tp in self._topic_partitions.items()}
        for topic, of_topic in records.items():
            self._marks.note(topic, of_topic)
        return records

    def _changes_beside_jobs(self, records: dict[str, list[Record]]) -> list[Change]:
        keys, retention_ms = self._keys, to_ms(self._clients.settings.retention)
        return [
            *changes.of_events(keys, records[EVENTS.name]),
            *changes.of_logs(keys, records[LOGS.name], retention_ms),
            *changes.of_catalog(keys, records[CATALOG.name]),
            *changes.of_history(keys, records[CATALOG.name]),
            *changes.of_usage(keys, records[USAGE_BY_HOUR.name]),
        ]

    async def _save(self, batch: list[Change], positions: dict[str, int], is_ready: bool) -> None:
        cursor = positions | self._marks.fields | self._evictions.fields
        if is_ready:
            cursor["ready"] = 1
        began_at = time.monotonic()
        if self._goal and _has_reached(positions, self._goal.ends):
            batch.append(changes.of_being_current(ago_s=began_at - self._goal.at))
            self._goal = None
        await self._writer.save(batch, cursor)
        self._telemetry.saved(time.monotonic() - began_at)
        self.positions = positions
        await self._evictions.note(self._writer.evictions)


def _has_reached(positions: dict[str, int], ends: dict[str, int]) -> bool:
    return all(positions[topic] >= end for topic, end in ends.items())
