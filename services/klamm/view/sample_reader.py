"""Reads the samples from Redis, and the jobs that they are of."""

import asyncio
import time
from collections.abc import Sequence
from typing import Any

from klamm.view.job_hash import stored_job
from klamm.view.keys import Keys
from klamm.view.samples import Samples, measurement_of, progress_of
from klamm.view.status import resources_of
from klamm_schemas.private.progress import StoredJob
from klamm_schemas.status import JobLoad

_KEPT_S = 0.5
"""However many callers watch their jobs, all the samples are read no more often than this."""
_JOBS_AT_ONCE = 100


class SampleReader:
    def __init__(self, redis: Any, partitions: Sequence[Keys]) -> None:
        self._redis = redis
        self._partitions = partitions
        self._samples = Samples({})
        self._expires_at = 0.0
        self._reading = asyncio.Lock()

    async def samples(self) -> Samples:
        async with self._reading:
            if time.monotonic() >= self._expires_at:
                pipeline = self._redis.pipeline(transaction=False)
                for keys in self._partitions:
                    pipeline.hgetall(keys.samples)
                hashes = await pipeline.execute()
                self._samples = Samples({k.decode(): v for one in hashes for k, v in one.items()})
                self._expires_at = time.monotonic() + _KEPT_S
            return self._samples

    async def loads(self) -> list[JobLoad]:
        """Of the jobs that have a sample of a live attempt, the one with the most CPU first."""
        samples = await self.samples()
        names = await self._job_keys(samples.uids)
        loads = []
        for first in range(0, len(names), _JOBS_AT_ONCE):
            pipeline = self._redis.pipeline(transaction=False)
            for name in names[first : first + _JOBS_AT_ONCE]:
                pipeline.hgetall(name)
            jobs = [stored_job(parts) for parts in await pipeline.execute() if parts]
            loads += [load for job in jobs if (load := _load_of(job, samples))]
        return sorted(loads, key=_busiest_first)

    async def _job_keys(self, uids: list[str]) -> list[str]:
        """A uid does not tell its partition, so each is asked which of them it counts."""
        if not uids:
            return []
        pipeline = self._redis.pipeline(transaction=False)
        for keys in self._partitions:
            pipeline.hmget(keys.counted, uids)
        return [
            keys.job(uid)
            for keys, counters in zip(self._partitions, await pipeline.execute(), strict=True)
            for uid, counter in zip(uids, counters, strict=True)
            if counter
        ]


def _load_of(job: StoredJob, samples: Samples) -> JobLoad | None:
    record, live = job.record, samples.of_job(job)
    if not live:
        return None
    return JobLoad(
        id=record.job_id,
        uid=record.uid,
        user=record.user,
        queue=record.queue,
        attempts=len(live),
        nodes=sorted({sample.node for sample in live}),
        asked=resources_of(job, attempts=len(live)),
        measured=measurement_of(live),
        progress=progress_of(job, live),
    )


def _busiest_first(load: JobLoad) -> tuple[float, int, str]:
    if load.measured is None:
        return 0, 0, load.id
    return -(load.measured.cpu or 0), -(load.measured.memory_bytes or 0), load.id
