"""Finds, in Redis, the jobs that belong together through dependencies, reruns or a pipeline."""

from collections.abc import Callable, Collection, Container, Iterable, Sequence
from typing import Any

from klamm.errors import BadInputError
from klamm.view import links
from klamm.view.job_hash import record_of, spec_of
from klamm.view.keys import Keys
from klamm.view.stages import Member, Stages
from klamm_schemas.topics import partition_of

_MOST_JOBS = 10_000

_Place = tuple[Keys, str]
"""A partition and a uid."""


class StageReader:
    def __init__(self, redis: Any, partitions: Sequence[Keys]) -> None:
        self._redis = redis
        self._partitions = partitions

    async def of_pipeline(self, run_id: str, hidden: Container[str]) -> Stages:
        """A rerun keeps the labels, and so stays in the pipeline."""
        return Stages(await self._members(await self._linked([links.to_stages(run_id)]), hidden))

    async def around(
        self, job_ids: Collection[str], leads_on: Callable[[Member], bool], hidden: Container[str]
    ) -> Stages:
        """These jobs with their reruns, and so on for the parents and dependents of each job that
        `leads_on`. The jobs of the `hidden` queues are left out, and lead nowhere."""
        found: dict[str, Member] = {}
        asked: set[str] = set()
        ids, to_follow = set(job_ids), {links.to_reruns(job_id) for job_id in job_ids}
        while ids or to_follow:
            asked |= ids | to_follow
            places = {*await self._named(ids), *await self._linked(to_follow)}
            new = [(keys, uid) for keys, uid in places if uid not in found]
            _check_size(len(found) + len(new))
            ids, to_follow = set(), set()
            for member in await self._members(new, hidden):
                found[member.record.uid] = member
                ids.add(member.first_id)
                if leads_on(member):
                    ids.update(member.spec.depends_on)
                    own = {member.record.job_id, member.first_id}
                    to_follow.update(map(links.to_dependents, own))
            # Also of an id whose job has been deleted.
            to_follow.update(map(links.to_reruns, ids))
            ids, to_follow = ids - asked, to_follow - asked
        return Stages(found.values())

    async def named(self, job_ids: Collection[str]) -> list[Member]:
        return await self._members(await self._named(job_ids), hidden=())

    async def _named(self, job_ids: Collection[str]) -> list[_Place]:
        owners = [self._partitions[partition_of(i, len(self._partitions))] for i in job_ids]
        pipeline = self._redis.pipeline(transaction=False)
        for keys, job_id in zip(owners, job_ids, strict=True):
            pipeline.hget(keys.ids, job_id)
        uids = await pipeline.execute()
        return [(keys, uid.decode()) for keys, uid in zip(owners, uids, strict=True) if uid]

    async def _linked(self, wanted: Collection[str]) -> list[_Place]:
        questions = [(keys, link) for link in wanted for keys in self._partitions]
        pipeline = self._redis.pipeline(transaction=False)
        for keys, link in questions:
            # The character after the slash is 0.
            pipeline.zrangebylex(keys.links, f"[{link}/", f"({link}0", 0, _MOST_JOBS + 1)
        answers = zip(questions, await pipeline.execute(), strict=True)
        places = {
            (keys, entry.rpartition(b"/")[2].decode())
            for (keys, _), entries in answers
            for entry in entries
        }
        _check_size(len(places))
        return list(places)

    async def _members(self, places: Iterable[_Place], hidden: Container[str]) -> list[Member]:
        pipeline = self._redis.pipeline(transaction=False)
        for keys, uid in places:
            pipeline.hmget(keys.job(uid), "job", "plan")
        members = (
            Member(record_of(record), spec_of(plan))
            for record, plan in await pipeline.execute()
            if record and plan
        )
        return [member for member in members if member.record.queue not in hidden]


def _check_size(jobs: int) -> None:
    if jobs > _MOST_JOBS:
        raise BadInputError(f"more than {_MOST_JOBS} jobs belong together here, which is the limit")
