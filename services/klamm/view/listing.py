"""Lists the jobs that pass a filter, from Redis."""

import heapq
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pydantic_core import from_json

from klamm.view.job_hash import record_of, spec_of
from klamm.view.keys import Keys
from klamm.view.status import summary_of
from klamm_schemas.private.progress import JobRecord
from klamm_schemas.private.spec import JobSpec
from klamm_schemas.status import JobPage, JobSummary

_SCANNED_PER_FILTERED_PAGE = 2000
_ATTEMPTS_PER_SCAN = 1000
_ARRIVAL_MARGIN_MS = 1000
"""A job's arrival is never less than the microsecond of its creation by more than this."""


@dataclass(frozen=True, slots=True, kw_only=True)
class JobFilter:
    """A job must have all of the labels, and one value of each other field that has any."""

    queues: Collection[str] = ()
    hidden: frozenset[str] = frozenset()
    """The queues whose jobs never pass."""
    states: Collection[str] = ()
    users: Collection[str] = ()
    labels: Mapping[str, str] = field(default_factory=dict)
    id_parts: Collection[str] = ()
    nodes: Collection[str] = ()
    """Where an attempt runs or has run. The job's record does not say, so `passes` cannot."""
    since_ms: int | None = None
    finished_since_ms: int | None = None
    condition: Callable[[JobRecord], bool] | None = None

    def passes(self, job: JobRecord, spec: JobSpec) -> bool:
        return (
            (not self.queues or job.queue in self.queues)
            and job.queue not in self.hidden
            and (not self.states or job.state in self.states)
            and (not self.users or job.user in self.users)
            and self.labels.items() <= spec.labels.items()
            and (not self.id_parts or _has_any(job.job_id, self.id_parts))
            and _is_since(job.created_at_ms, self.since_ms)
            and _is_since(job.finished_at_ms, self.finished_since_ms)
            and (self.condition is None or self.condition(job))
        )


class _Candidate(NamedTuple):
    arrival: int
    uid: str
    keys: Keys


class JobLister:
    def __init__(self, redis: Any, partitions: Sequence[Keys]) -> None:
        self._redis = redis
        self._partitions = partitions

    async def page(self, before: int | None, limit: int, wanted: JobFilter) -> JobPage:
        is_filtered = wanted != JobFilter()
        scanned = max(limit, _SCANNED_PER_FILTERED_PAGE) if is_filtered else limit
        candidates, total = await self._newest(before, wanted.since_ms, scanned + 1)
        pipeline = self._redis.pipeline(transaction=False)
        for candidate in candidates[:scanned]:
            pipeline.hmget(candidate.keys.job(candidate.uid), "job", "plan")
        found: dict[_Candidate, JobSummary] = {}
        seen = 0
        for candidate, (job, plan) in zip(candidates, await pipeline.execute(), strict=False):
            seen += 1
            if job and plan:
                record, spec = record_of(job), spec_of(plan)
                if wanted.passes(record, spec):
                    found[candidate] = summary_of(record, spec)
            if len(found) == limit:
                break
        kept = await self._on_nodes(list(found), wanted.nodes) if wanted.nodes else found
        return JobPage(
            jobs=[summary for candidate, summary in found.items() if candidate in kept],
            next=candidates[seen - 1].arrival if seen < len(candidates) else None,
            total=None if is_filtered else total,
        )

    async def _newest(
        self, before: int | None, since_ms: int | None, count: int
    ) -> tuple[list[_Candidate], int]:
        """Also returns how many jobs there are in all."""
        highest = "+inf" if before is None else f"({before}"
        lowest = "-inf" if since_ms is None else (since_ms - _ARRIVAL_MARGIN_MS) * 1000
        pipeline = self._redis.pipeline(transaction=False)
        for keys in self._partitions:
            pipeline.zrevrangebyscore(keys.arrivals, highest, lowest, 0, count, True)
            pipeline.zcard(keys.arrivals)
        found = await pipeline.execute()
        candidates = (
            _Candidate(int(arrival), uid.decode(), keys)
            for keys, members in zip(self._partitions, found[::2], strict=True)
            for uid, arrival in members
        )
        return heapq.nlargest(count, candidates), sum(found[1::2])

    async def _on_nodes(self, jobs: list[_Candidate], nodes: Collection[str]) -> set[_Candidate]:
        """Has Redis search the attempts' events in steps, so that a large job holds nobody up."""
        found: set[_Candidate] = set()
        for node in nodes:
            pattern = '*"node":"' + re.sub(r"[][*?\\]", r"\\\g<0>", node) + '"*'
            cursors = {job: 0 for job in jobs if job not in found}
            while cursors:
                pipeline = self._redis.pipeline(transaction=False)
                for job, cursor in cursors.items():
                    pipeline.zscan(job.keys.attempts(job.uid), cursor, pattern, _ATTEMPTS_PER_SCAN)
                steps = zip(cursors, await pipeline.execute(), strict=True)
                cursors = {}
                for job, (cursor, events) in steps:
                    # The pattern also matches a label that is named `node`.
                    if any(from_json(event)["node"] == node for event, _ in events):
                        found.add(job)
                    elif cursor:
                        cursors[job] = cursor
        return found


def _has_any(job_id: str, parts: Collection[str]) -> bool:
    return any(part.casefold() in job_id.casefold() for part in parts)


def _is_since(at_ms: int | None, since_ms: int | None) -> bool:
    return since_ms is None or (at_ms is not None and at_ms >= since_ms)
