"""Reads the view from Redis."""

import copy
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any, Self

from pydantic_core import from_json
from redis.asyncio import Redis

from klamm.model.definitions import Definitions, definition_key
from klamm.view.catalog import Catalog
from klamm.view.condition import Condition, EvictedError
from klamm.view.counts import JobCounts
from klamm.view.job_hash import record_of, spec_of, stored_job, submitted_job
from klamm.view.keys import Keys
from klamm.view.listing import JobFilter, JobLister
from klamm.view.private_queues import PrivateQueueReader
from klamm.view.result_reader import ResultReader
from klamm.view.sample_reader import SampleReader
from klamm.view.samples import Samples
from klamm.view.schedules import ScheduleReader, schedule_status_of
from klamm.view.server import Evicted
from klamm.view.stage_reader import StageReader
from klamm.view.stages import Member, Stages
from klamm.view.status import attempt_of, index_at, position_of, status_of, summary_of
from klamm_schemas.codec import decode
from klamm_schemas.explanation import Explanation
from klamm_schemas.index_sets import Interval
from klamm_schemas.private.leases import REPLAY_STEP
from klamm_schemas.private.progress import JobRecord, StoredJob
from klamm_schemas.private.records import Layout
from klamm_schemas.status import (
    AttemptStatus,
    JobLoad,
    JobPage,
    JobResults,
    JobStatus,
    JobSummary,
    ScheduleStatus,
)
from klamm_schemas.topics import partition_of


class Store:
    def __init__(self, redis: Redis, layout: Layout) -> None:
        self._redis: Any = redis
        self._partitions = [Keys(layout.cluster_id, n) for n in range(layout.partitions)]
        self._condition = Condition(redis)
        self._lister = JobLister(redis, self._partitions)
        self._samples = SampleReader(redis, self._partitions)
        self._results = ResultReader(redis, self._partitions)
        self._stages = StageReader(redis, self._partitions)
        self._schedules = ScheduleReader(redis, self._partitions)
        self._private_queues = PrivateQueueReader(redis, self._partitions)
        self.hidden: frozenset[str] = frozenset()
        """It answers as if these queues had no jobs and no usage."""

    def hiding(self, queues: frozenset[str]) -> Self:
        store = copy.copy(self)
        store.hidden = queues
        return store

    async def private_queues(self) -> frozenset[str]:
        await self.check_ready()
        return await self._private_queues.names()

    async def hidden_among(self, job_ids: Collection[str]) -> list[str]:
        """The ids that name jobs which it hides."""
        if not (self.hidden and job_ids):
            return []
        await self.check_ready()
        jobs = await self._stages.named(job_ids)
        return [job.record.job_id for job in jobs if job.record.queue in self.hidden]

    @property
    def lag_s(self) -> float:
        return self._condition.lag_s

    async def check_ready(self, *partitions: Keys) -> Evicted:
        return await self._condition.check(partitions or self._partitions)

    async def record(self, job_id: str, uid: str | None = None) -> JobRecord | None:
        keys, current = await self._find(job_id)
        uid = uid or current
        value = uid and await self._redis.hget(keys.job(uid), "job")
        record = record_of(value) if value else None
        return record if record and record.queue not in self.hidden else None

    async def status(
        self, job_id: str, uid: str | None, start: int, limit: int
    ) -> JobStatus | None:
        """Given a uid, this also finds a job that was deleted recently."""
        keys, current = await self._find(job_id)
        if (uid := uid or current) is None:
            return None
        pipeline = self._redis.pipeline()
        pipeline.hgetall(keys.job(uid))
        pipeline.zrangebyscore(keys.attempts(uid), start, "+inf", 0, limit + 1)
        parts, events = await pipeline.execute()
        if parts.get(b"id") != job_id.encode():
            return None
        job = stored_job(parts)
        if job.record.queue in self.hidden:
            return None
        if uid != current and not events and await self.check_ready(keys):
            raise EvictedError("the status of a deleted job")
        samples = (await self.samples()).of_job(job) if job.record.running else []
        reported = (attempt_of(from_json(event)) for event in events)
        return status_of(job, reported, start, limit, samples)

    async def samples(self) -> Samples:
        return await self._samples.samples()

    async def loads(self) -> list[JobLoad]:
        await self.check_ready()
        return [load for load in await self._samples.loads() if load.queue not in self.hidden]

    async def results(
        self, job_id: str, uid: str | None, start: int, limit: int, *, reruns: bool = True
    ) -> JobResults | None:
        """Those of the job and of its chain of reruns, from the index `start` on."""
        # A rerun may be in any partition.
        evicted = await self.check_ready()
        found = await self.job_and_spec(job_id, uid)
        if found is None:
            return None
        job, submitted = found
        keys, record = self._keys(job_id), job.record
        may_be_gone = evicted and record.result_count
        if may_be_gone and not await self._redis.exists(keys.results(record.uid)):
            raise EvictedError("the results of a deleted job")
        chain = await self._results.others_of_chain(record) if reruns else []
        others = [(at, other) for at, other in chain if other.record.queue not in self.hidden]
        return await self._results.page((keys, job), others, submitted, start, limit)

    async def summary(self, job_id: str, uid: str | None) -> JobSummary | None:
        keys, current = await self._find(job_id)
        owner, record, spec = await self._redis.hmget(
            keys.job(uid or current or ""), "id", "job", "plan"
        )
        if owner != job_id.encode():
            return None
        found = summary_of(record_of(record), spec_of(spec))
        return None if found.queue in self.hidden else found

    async def job_and_spec(
        self, job_id: str, uid: str | None = None
    ) -> tuple[StoredJob, str] | None:
        keys, current = await self._find(job_id)
        parts = await self._redis.hgetall(keys.job(uid or current or ""))
        if parts.get(b"id") != job_id.encode():
            return None
        job = stored_job(parts)
        if job.record.queue in self.hidden:
            return None
        return job, submitted_job(parts)

    async def attempts(
        self, job: JobRecord, indexes: Iterable[int], number: int | None, least: Mapping[int, int]
    ) -> list[AttemptStatus]:
        """For each index the attempt with that number, or else its latest, if it has started.

        An index that is in `least` gets its first attempt from that number on instead.
        """
        key = self._keys(job.job_id).attempts(job.uid)
        pipeline = self._redis.pipeline(transaction=False)
        for index in indexes:
            lowest, end = position_of(index, number or 0), position_of(index + 1, 0)
            if index in least:
                pipeline.zrangebyscore(key, position_of(index, least[index]), end, 0, 1)
            else:
                pipeline.zrevrangebyscore(key, lowest if number else end, lowest, 0, 1)
        return [attempt_of(from_json(events[0])) for events in await pipeline.execute() if events]

    async def last_attempts(
        self, jobs: Iterable[JobSummary], most: int
    ) -> list[list[AttemptStatus]]:
        """For each job, those of its highest indexes."""
        pipeline = self._redis.pipeline(transaction=False)
        for job in jobs:
            pipeline.zrange(self._keys(job.id).attempts(job.uid), -most, -1)
        return [[attempt_of(from_json(e)) for e in events] for events in await pipeline.execute()]

    async def started_indexes(
        self, job: JobRecord, among: Iterable[Interval], limit: int
    ) -> tuple[list[int], int | None]:
        """Returns at most `limit` indexes that have an attempt, and from where more may follow."""
        key = self._keys(job.job_id).attempts(job.uid)
        indexes: list[int] = []
        for first, last in among:
            lowest, highest = position_of(first, 0), position_of(last + 1, 0)
            room = limit - len(indexes)
            events = await self._redis.zrangebyscore(key, lowest, highest, 0, room, True)
            indexes += dict.fromkeys(index_at(int(position)) for _, position in events)
            if len(events) == room:
                return indexes, indexes[-1] + 1
        return indexes, None

    async def log_offsets(
        self, job: JobRecord, starts: Iterable[tuple[AttemptStatus, int]], limit: int
    ) -> list[list[tuple[int, int]]]:
        """For each attempt, the seq and the Kafka offset of its chunks from that start on."""
        keys = self._keys(job.job_id)
        pipeline = self._redis.pipeline(transaction=False)
        for attempt, start in starts:
            position = position_of(attempt.index, attempt.number)
            pipeline.zrangebyscore(keys.logs(job.uid), position, position, start, limit)
            pipeline.zrangebyscore(keys.logs(job.uid), position, position, 0, 1)
        found = [*map(_chunks, await pipeline.execute())]
        # An eviction takes a whole key, so a log that still has its start has lost nothing.
        have_starts = all(first and first[0][0] % REPLAY_STEP == 0 for first in found[1::2])
        if not have_starts and await self.check_ready(keys):
            raise EvictedError("this log")
        return found[::2]

    async def jobs(self, before: int | None, limit: int, wanted: JobFilter) -> JobPage:
        """Lists jobs, newest first. A filtered page may be short or empty and not be the last."""
        await self.check_ready()
        return await self._lister.page(before, limit, replace(wanted, hidden=self.hidden))

    async def pipeline(self, run_id: str) -> Stages:
        await self.check_ready()
        return await self._stages.of_pipeline(run_id, self.hidden)

    async def stages_around(
        self, job_ids: Collection[str], leads_on: Callable[[Member], bool] = lambda _: False
    ) -> Stages:
        if job_ids:
            await self.check_ready()
        return await self._stages.around(job_ids, leads_on, self.hidden)

    async def schedules(self) -> ScheduleReader:
        await self.check_ready()
        return self._schedules

    async def all_schedules(self) -> list[ScheduleStatus]:
        records = await (await self.schedules()).all()
        targets = list({target for record in records for target in record.targets})
        queues = dict(zip(targets, await self.resolve(targets), strict=True))
        return [
            schedule_status_of(record)
            for record in records
            if self.hidden.isdisjoint(queues[target] for target in record.targets)
        ]

    async def catalog(self) -> Catalog:
        await self.check_ready()
        pipeline = self._redis.pipeline(transaction=False)
        for keys in self._partitions:
            pipeline.hgetall(keys.catalog)
        return Catalog(
            {k.decode(): v for found in await pipeline.execute() for k, v in found.items()}
        )

    async def job_counts(self) -> JobCounts | None:
        """None unless every partition's projector keeps them."""
        pipeline = self._redis.pipeline()
        for keys in self._partitions:
            pipeline.hmget(keys.cursor, "owner", "counted_by")
            pipeline.hgetall(keys.counts)
        found = await pipeline.execute()
        if all(owner and owner == counted_by for owner, counted_by in found[::2]):
            return JobCounts(found[1::2])
        return None

    async def definitions(self, keys: Collection[str]) -> Definitions:
        """Reads only the definitions with these keys, so the cost does not grow with the
        cluster."""
        await self.check_ready()
        pipeline = self._redis.pipeline(transaction=False)
        for key in keys:
            pipeline.hget(self._keys(key).catalog, key)
        found = zip(keys, await pipeline.execute(), strict=True)
        return Catalog({key: value for key, value in found if value}).definitions()

    async def resolve(self, targets: Collection[tuple[str, str | None]]) -> list[str]:
        """The queue that a job means by each `queue` and `namespace`."""
        names = {name for name, _ in targets}
        names |= {f"{namespace}.{name}" for name, namespace in targets if namespace}
        aliases = await self.definitions([definition_key("alias", name) for name in names])
        return [aliases.resolve(*target) for target in targets]

    async def hides_any(self, targets: Collection[tuple[str, str | None]]) -> bool:
        """Whether a job with one of these as its `queue` and `namespace` would be hidden."""
        return bool(self.hidden) and not self.hidden.isdisjoint(await self.resolve(targets))

    async def history(self, key: str) -> list[tuple[int, bytes]]:
        """The times and values of a key of `catalog`. An empty value is a tombstone."""
        members = await self._redis.zrange(self._keys(key).history(key), 0, -1)
        return [(int(at_ms), value) for at_ms, value in (m.split(b":", 1) for m in members)]

    async def explanation(self, key: str) -> Explanation | None:
        value = await self._redis.get(self._keys(key).explanation(key))
        return decode(Explanation, value) if value else None

    async def usage_days(self) -> list[str]:
        await self.check_ready()
        days = await self._redis.sunion([keys.usage_days for keys in self._partitions])
        return sorted(day.decode() for day in days)

    async def usage(self, day: str, queues: Collection[str]) -> dict[str, bytes]:
        """Returns a day's records, keyed by `<queue>/<pool>/<hour>`."""
        pipeline = self._redis.pipeline(transaction=False)
        partitions = {self._keys(queue) for queue in queues} or self._partitions
        for keys in partitions:
            pipeline.hgetall(keys.usage(day))
        pairs = (pair for found in await pipeline.execute() for pair in found.items())
        prefixes = tuple(f"{queue}/".encode() for queue in queues) or b""
        hidden = tuple(f"{queue}/".encode() for queue in self.hidden)
        return {
            subject.decode(): value
            for subject, value in pairs
            if subject.startswith(prefixes) and not subject.startswith(hidden)
        }

    async def _find(self, job_id: str) -> tuple[Keys, str | None]:
        keys = self._keys(job_id)
        await self.check_ready(keys)
        uid = await self._redis.hget(keys.ids, job_id)
        return keys, uid.decode() if uid else None

    def _keys(self, key: str) -> Keys:
        return self._partitions[partition_of(key, len(self._partitions))]


def _chunks(members: list[bytes]) -> list[tuple[int, int]]:
    return [(int(seq), int(offset)) for seq, offset in (member.split(b":") for member in members)]
