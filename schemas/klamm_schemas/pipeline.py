"""One run of a set of jobs that depend on each other.

A run is no object of its own. Its jobs have its id before theirs, and in a label.
"""

from collections.abc import Sequence
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, ValidationError, model_validator

from klamm_schemas.forms import Form, problems, refuse
from klamm_schemas.job import Job
from klamm_schemas.labels import PIPELINE_LABEL
from klamm_schemas.limits import MAX_STAGES
from klamm_schemas.reading import AnyJob
from klamm_schemas.values import Name

_MOST_WITH_INDEXES = 4


def _check_cost(jobs: Any) -> Any:
    """Before they are read: a few bytes of `indexes` can stand for a bitmap of many megabytes."""
    if isinstance(jobs, list):
        count = sum(isinstance(job, dict) and job.get("indexes") is not None for job in jobs)
        if count > _MOST_WITH_INDEXES:
            raise ValueError(f"{count} of them have `indexes`; the limit is {_MOST_WITH_INDEXES}")
    return jobs


Stages = Annotated[
    list[AnyJob], Field(min_length=1, max_length=MAX_STAGES), BeforeValidator(_check_cost)
]


class Pipeline(Form):
    """Jobs to submit as one run."""

    id: Name
    """The run's id. Each job gets the id `<this>.<its own>`, and `KLAMM_PIPELINE`."""
    jobs: Stages
    """A dependency on one of these ids means the job of the same run."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.jobs_to_submit()
        return self

    def jobs_to_submit(self) -> list[Job]:
        return jobs_of_run(self.id, self.jobs)


def jobs_of_run(run_id: str, stages: Sequence[Job]) -> list[Job]:
    """Raises `ValidationError`, which blames a place in `jobs`."""
    ids: dict[str | None, str] = {}
    for position, stage in enumerate(stages):
        if stage.id is None or stage.id in ids:
            cause = "is required" if stage.id is None else "is also the id of an earlier job"
            refuse(cause, "jobs", position, "id")
        ids[stage.id] = f"{run_id}.{stage.id}"
    jobs = []
    for position, stage in enumerate(stages):
        parents = [{"id": ids.get(p, p), "when": when} for p, when in stage.parents.items()]
        changes = {"id": ids[stage.id], "depends_on": parents or None}
        labels, env = {PIPELINE_LABEL: run_id}, {"KLAMM_PIPELINE": run_id}
        jobs.append(changed(stage, changes, labels, env, "jobs", position))
    return jobs


def changed(
    job: Job, fields: dict[str, Any], labels: dict[str, str], env: dict[str, str], *path: str | int
) -> Job:
    """With these fields in place of its own, and these labels and variables added."""
    data = job.as_data() | fields | {"labels": job.labels | labels, "env": job.env | env}
    try:
        return Job.model_validate(data)
    except ValidationError as error:
        problem = problems(error)[0]
        refuse(f"with what its run adds, {problem.cause}", *path, *problem.path)
