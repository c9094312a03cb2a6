"""A CronJob manifest, and the schedule that it stands for."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field, ValidationError

from klamm_schemas.cron import as_cron, as_zone
from klamm_schemas.forms import problems, refuse
from klamm_schemas.job import Job
from klamm_schemas.kubernetes import QUEUE_LABEL
from klamm_schemas.kubernetes.base import Metadata, Part
from klamm_schemas.kubernetes.manifest import job_of_manifest
from klamm_schemas.schedule import Schedule
from klamm_schemas.values import Count

_OVERLAPS = {"Allow": "allow", "Forbid": "skip", "Replace": "replace"}


class JobTemplate(Part):
    metadata: Metadata = Field(default_factory=Metadata)
    spec: dict[str, Any]


class CronJobSpec(Part):
    # A run is kept until its own `ttlSecondsAfterFinished` has passed.
    ignored: ClassVar = {"successfulJobsHistoryLimit", "failedJobsHistoryLimit"}

    schedule: Annotated[str, BeforeValidator(as_cron)]
    time_zone: Annotated[str, BeforeValidator(as_zone)] = "UTC"
    concurrency_policy: Literal["Allow", "Forbid", "Replace"] = "Allow"
    starting_deadline_seconds: Annotated[Count, Field(ge=1)] | None = None
    suspend: bool | None = None
    job_template: JobTemplate


class CronJob(Part):
    ignored: ClassVar = {"status"}

    api_version: Literal["batch/v1"]
    kind: Literal["CronJob"]
    metadata: Metadata = Field(default_factory=Metadata)
    spec: CronJobSpec


def schedule_of_manifest(data: dict[str, Any]) -> Schedule:
    """Raises `ValidationError`, with the manifest's own names for the fields."""
    if data.get("kind") != "CronJob":
        refuse(f"only a CronJob is a schedule, not {data.get('kind') or 'this'}", "kind")
    manifest = CronJob.model_validate(data)
    if manifest.metadata.name is None:
        refuse("is required", "metadata", "name")
    spec = manifest.spec
    return Schedule.model_validate(
        {
            "name": manifest.metadata.qualified_name,
            "cron": spec.schedule,
            "time_zone": spec.time_zone,
            "overlap": _OVERLAPS[spec.concurrency_policy],
            "catch_up": spec.starting_deadline_seconds,
            "paused": spec.suspend,
            "job": _job(manifest).as_data() | {"id": None},
        }
    )


def _job(manifest: CronJob) -> Job:
    own, template = manifest.metadata, manifest.spec.job_template
    queue = {name: value for name, value in own.labels.items() if name == QUEUE_LABEL}
    labels = queue | template.metadata.labels
    metadata = {
        "name": own.name,
        "namespace": own.namespace,
        "labels": labels,
        "annotations": template.metadata.annotations,
    }
    try:
        return job_of_manifest(
            {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": template.spec}
        )
    except ValidationError as error:
        problem = problems(error)[0]
        is_own = problem.path in (("metadata", "name"), ("metadata", "namespace"))
        refuse(problem.cause, *(() if is_own else ("spec", "jobTemplate")), *problem.path)
