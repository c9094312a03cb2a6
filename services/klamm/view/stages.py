"""Jobs that depend on each other, seen as stages. A stage is a job together with its reruns."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from klamm.view.status import summary_of
from klamm_schemas.dependency import When
from klamm_schemas.labels import PIPELINE_LABEL
from klamm_schemas.private.progress import JobRecord
from klamm_schemas.private.spec import JobSpec
from klamm_schemas.status import JobState, PipelineStatus, StageStatus, state_of_run


class Member(NamedTuple):
    record: JobRecord
    spec: JobSpec

    @property
    def first_id(self) -> str:
        """Names its stage."""
        return self.spec.replaces or self.record.job_id


@dataclass(frozen=True, eq=False)
class Stage:
    first_id: str
    jobs: list[Member]
    """The oldest first."""

    @property
    def latest(self) -> Member:
        return self.jobs[-1]


class Stages:
    def __init__(self, members: Iterable[Member]) -> None:
        jobs: dict[str, list[Member]] = defaultdict(list)
        for member in sorted(members, key=lambda member: member.record.arrival):
            jobs[member.first_id].append(member)
        self.all = [Stage(first_id, of_stage) for first_id, of_stage in jobs.items()]
        self._by_id = {stage.first_id: stage for stage in self.all}
        for stage in self.all:
            self._by_id |= {job.record.job_id: stage for job in stage.jobs}

    def of(self, job_id: str) -> Stage | None:
        return self._by_id.get(job_id)

    def parents(self, stage: Stage) -> dict[Stage, When]:
        """Of all its jobs, since a rerun leaves out the dependencies that were met."""
        named = (pair for job in stage.jobs for pair in job.spec.parents.items())
        return {parent: when for job_id, when in named if (parent := self.of(job_id))}

    def in_order(self) -> list[Stage]:
        """Each after its parents, unless there is a cycle."""
        graph = {stage: self.parents(stage) for stage in self.all}
        order: list[Stage] = []
        sorter = TopologicalSorter(graph)
        try:
            sorter.prepare()
        except CycleError:
            return self.all
        while ready := sorter.get_ready():
            order += sorted(ready, key=lambda stage: stage.first_id)
            sorter.done(*ready)
        return order


def pipeline_status(pipeline_id: str, stages: Stages) -> PipelineStatus:
    def name_of(job_id: str) -> str:
        stage = stages.of(job_id)
        run_id = stage.latest.spec.labels.get(PIPELINE_LABEL) if stage else None
        first_id = stage.first_id if stage else job_id
        return first_id.removeprefix(f"{run_id}.") if run_id == pipeline_id else first_id

    statuses = [
        StageStatus(
            name=name_of(stage.first_id),
            depends_on={
                name_of(parent_id): when
                for job in stage.jobs
                for parent_id, when in job.spec.parents.items()
            },
            job=summary_of(*stage.latest),
            earlier=[job.record.job_id for job in stage.jobs[:-1]],
        )
        for stage in stages.in_order()
    ]
    records = [stage.latest.record for stage in stages.all]
    return PipelineStatus(id=pipeline_id, state=_state_of(records), stages=statuses)


def _state_of(jobs: list[JobRecord]) -> JobState:
    unfinished = {job.state for job in jobs if job.finished_at_ms is None}
    if not unfinished:
        return state_of_run((job.state, job.reason) for job in jobs)
    if "running" in unfinished:
        return "running"
    return "suspended" if "suspended" in unfinished else "queued"
