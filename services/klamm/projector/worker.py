"""Projects one partition. Offsets are saved with the changes, so each change is made once."""

import asyncio
import secrets
import time
from collections import deque
from typing import Any, NamedTuple

from msgspec import msgpack
from redis.exceptions import RedisError

from klamm.projector import changes
from klamm.projector.changes import Change
from klamm.runtime.core import Record
from klamm.runtime.kafka.clients import IDLE_POLL_MS, Clients
from klamm.runtime.kafka.layout import TOMBSTONES_KEPT_MS
from klamm.runtime.kafka.read_progress import ReadProgress
from klamm.runtime.kafka.reading import follow, offset_ranges
from klamm.runtime.telemetry import Telemetry
from klamm.service.wall_clock import now_ms
from klamm.view.keys import Keys
from klamm_schemas.durations import to_ms
from klamm_schemas.topics import CATALOG, EVENTS, JOB_PROGRESS, LOGS, PROJECTED, USAGE_BY_HOUR

_PAUSE_S = 0.02
"""The pause between writes. Under load it makes batches larger, at a delay too short to notice."""
_MOST_HELD_BATCHES = 20
_RECOUNTED_AT_ONCE = 1000


class _Held(NamedTuple):
    """Records of jobs that wait for the events and logs written before them, so that a job is
    never shown as finished without its last attempt."""

    records: list[Record]
    position: int
    needs: dict[str, int]


class ProjectorWorker:
    def __init__(self, clients: Clients, redis: Any, keys: Keys) -> None:
        self._clients = clients
        self._redis = redis
        self._keys = keys
        self._apply = redis.register_script(changes.APPLY)
        self._topic_partitions = {
            topic.name: clients.topic_partition(topic.name, keys.partition) for topic in PROJECTED
        }
        self._telemetry = Telemetry("projector", keys.partition)
        self._progress: ReadProgress | None = None
        self._owner = ""
        self.positions: dict[str, int] = {}

    def why_not_ready(self) -> str | None:
        if self._progress is None:
            return "catching up"
        return "the broker does not answer" if self._progress.is_stalled else None

    async def serve(self) -> None:
        try:
            saved = await self._take_over()
            if saved.get(b"counted_by") != saved.get(b"owner"):
                await self._recount()
            found = await offset_ranges(self._clients, list(self._topic_partitions.values()))
            starts = {
                tp: max(int(saved.get(topic.encode(), 0)), found[tp].start)
                for topic, tp in self._topic_partitions.items()
            }
            self.positions = {topic: starts[tp] for topic, tp in self._topic_partitions.items()}
            async with self._clients.consumer(auto_offset_reset="earliest") as consumer:
                follow(consumer, starts)
                await self._project(
                    consumer, {t: found[p].end for t, p in self._topic_partitions.items()}
                )
        finally:
            self._progress = None
            self._telemetry.close()

    async def _take_over(self) -> dict[bytes, bytes]:
        """Fences the previous projector, and returns the cursor to resume from."""
        self._owner = secrets.token_hex(8)
        transaction = self._redis.pipeline()
        transaction.hgetall(self._keys.cursor)
        transaction.hset(self._keys.cursor, "owner", self._owner)
        saved: dict[bytes, bytes] = (await transaction.execute())[0]
        if now_ms() - int(saved.get(b"saved_at_ms", 0)) < TOMBSTONES_KEPT_MS // 2:
            return saved
        # Tombstones written since then may be gone, and deleted jobs would stay for ever.
        await self._redis.hdel(self._keys.cursor, "ready", "saved_at_ms", *self._topic_partitions)
        async for key in self._redis.scan_iter(self._keys.prefix + "*", count=1000):
            if key.decode() != self._keys.cursor:
                await self._redis.unlink(key)
        return {}

    async def _recount(self) -> None:
        """The previous projector did not keep the counts, or was stopped before it had them."""
        keys = self._keys
        await self._change([("UNLINK", keys.counts, keys.counted)])
        for first in range(0, await self._redis.zcard(keys.arrivals), _RECOUNTED_AT_ONCE):
            uids = await self._redis.zrange(keys.arrivals, first, first + _RECOUNTED_AT_ONCE - 1)
            pipeline = self._redis.pipeline(transaction=False)
            for uid in uids:
                pipeline.hget(keys.job(uid.decode()), "job")
            await self._change(changes.of_stored_jobs(filter(None, await pipeline.execute())))

    async def _project(self, consumer: Any, ends: dict[str, int]) -> None:
        held: deque[_Held] = deque()
        job_progress = self._topic_partitions[JOB_PROGRESS.name]
        progress = ReadProgress(consumer, self._topic_partitions[EVENTS.name])
        began_at = time.monotonic()
        retention_ms = to_ms(self._clients.settings.retention)
        while True:
            is_idle = self._progress and not held
            fetched = await consumer.getmany(timeout_ms=IDLE_POLL_MS if is_idle else 50)
            records = {topic: fetched.get(tp, []) for topic, tp in self._topic_partitions.items()}
            read = {
                topic: await consumer.position(tp) for topic, tp in self._topic_partitions.items()
            }
            known = {
                topic: consumer.highwater(tp) or 0 for topic, tp in self._topic_partitions.items()
            }
            progress.clock(read[EVENTS.name])
            batch = changes.of_events(self._keys, records[EVENTS.name])
            batch += changes.of_logs(self._keys, records[LOGS.name], retention_ms)
            batch += changes.of_catalog(self._keys, records[CATALOG.name])
            batch += changes.of_history(self._keys, records[CATALOG.name])
            batch += changes.of_usage(self._keys, records[USAGE_BY_HOUR.name])

            if records[JOB_PROGRESS.name] or not held:
                needs = {topic.name: known[topic.name] for topic in (EVENTS, LOGS)}
                held.append(_Held(records[JOB_PROGRESS.name], read[JOB_PROGRESS.name], needs))
            positions = read | {JOB_PROGRESS.name: self.positions[JOB_PROGRESS.name]}
            while held and all(read[topic] >= needed for topic, needed in held[0].needs.items()):
                released = held.popleft()
                batch += changes.of_progress(self._keys, released.records)
                positions[JOB_PROGRESS.name] = released.position
            if len(held) >= _MOST_HELD_BATCHES:
                consumer.pause(job_progress)
            else:
                consumer.resume(job_progress)

            is_ready = all(positions[topic] >= end for topic, end in ends.items())
            await self._save(batch, positions, is_ready=is_ready)
            if is_ready and self._progress is None:
                self._progress = progress
                self._telemetry.restored(time.monotonic() - began_at)
            for topic, position in positions.items():
                self._telemetry.lags(topic, known[topic] - position)
            await asyncio.sleep(_PAUSE_S if is_ready and not held else 0)

    async def _save(self, batch: list[Change], positions: dict[str, int], is_ready: bool) -> None:
        cursor = {**positions, "saved_at_ms": now_ms(), "counted_by": self._owner}
        if is_ready:
            cursor["ready"] = 1
        fields = (str(item) for pair in cursor.items() for item in pair)
        batch.append(("HSET", self._keys.cursor, *fields))
        began_at = time.monotonic()
        await self._change(batch)
        self._telemetry.saved(time.monotonic() - began_at)
        self.positions = positions

    async def _change(self, batch: list[Change]) -> None:
        keys = self._keys
        names = [keys.cursor, keys.ids, keys.arrivals, keys.counts, keys.counted]
        if not await self._apply(names, [self._owner, msgpack.encode(batch)]):
            raise RedisError("the view was flushed, or another projector has taken it over")
