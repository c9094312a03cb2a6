"""Reads a page of a job's results from Redis, with those of its reruns."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

from klamm.view.job_hash import stored_job
from klamm.view.keys import Keys
from klamm.view.results import Chain
from klamm_schemas.codec import decode
from klamm_schemas.private.progress import JobRecord, ResultRecord, StoredJob
from klamm_schemas.status import IndexResult, JobResults

_INDEXES_AT_ONCE = 200
_CHARACTERS_PER_PAGE = 4 * 1024 * 1024

_Member = tuple[Keys, StoredJob]


class ResultReader:
    def __init__(self, redis: Any, partitions: Sequence[Keys]) -> None:
        self._redis = redis
        self._partitions = partitions

    async def page(
        self, own: _Member, others: list[_Member], submitted: str, start: int, limit: int
    ) -> JobResults:
        _, job = own
        # A producer may have named a job that has other indexes.
        members = [own]
        members += [other for other in others if other[1].spec.completions == job.spec.completions]
        chain = Chain([member for _, member in members], submitted)
        succeeded = chain.succeeded(start)
        rows: list[IndexResult] = []
        size = 0
        while part := list(islice(succeeded, _INDEXES_AT_ONCE)):
            texts = await self._texts(members, part[0][0], part[-1][0])
            for index, uid in part:
                if len(rows) == limit or size > _CHARACTERS_PER_PAGE:
                    return chain.table(rows, start, following=index)
                row = chain.row(index, texts.get((uid, index)))
                rows.append(row)
                size += len(row.result or "") + sum(map(len, (*row.env, *row.env.values())))
        return chain.table(rows, start, following=None)

    async def others_of_chain(self, job: JobRecord) -> list[_Member]:
        pipeline = self._redis.pipeline(transaction=False)
        for keys in self._partitions:
            pipeline.hgetall(keys.reruns)
        hashes = await pipeline.execute()
        reruns = {uid.decode(): of.decode() for one in hashes for uid, of in one.items()}
        first = _first_of_chain(job.rerun_of or job.uid, reruns)
        uids = {first, *(uid for uid in reruns if _first_of_chain(uid, reruns) == first)}
        # A uid does not tell its partition.
        candidates = [(keys, uid) for keys in self._partitions for uid in uids - {job.uid}]
        for keys, uid in candidates:
            pipeline.zscore(keys.arrivals, uid)
            pipeline.hgetall(keys.job(uid))
        found = await pipeline.execute()
        return [
            (keys, stored_job(parts))
            for (keys, _), arrival, parts in zip(candidates, found[::2], found[1::2], strict=True)
            # A deleted job's records stay for a while, but it is no longer listed.
            if arrival is not None
        ]

    async def _texts(
        self, members: list[_Member], first: int, last: int
    ) -> dict[tuple[str, int], str | None]:
        """By uid and index. Of an index's records the later comes last, and so counts."""
        pipeline = self._redis.pipeline(transaction=False)
        for keys, job in members:
            pipeline.zrangebyscore(keys.results(job.record.uid), first, last)
        texts = {}
        for (_, job), entries in zip(members, await pipeline.execute(), strict=True):
            for entry in entries:
                result = decode(ResultRecord, entry.partition(b":")[2])
                texts[job.record.uid, result.index] = result.text
        return texts


def _first_of_chain(uid: str, reruns: Mapping[str, str]) -> str:
    """The gateway names the first job at once, but a producer may name any earlier one."""
    seen = set()
    while uid in reruns and uid not in seen:
        seen.add(uid)
        uid = reruns[uid]
    return uid
