"""Reads a job or a definition in either of its forms: Klamm's own, or a manifest."""

from typing import Annotated, Any

from pydantic import PlainValidator, SerializeAsAny

from klamm_schemas.ids import is_manifest
from klamm_schemas.job import Job


def read_job(data: Any) -> Job:
    """Raises `ValidationError`."""
    if is_manifest(data):
        # Only now, so that those who write no manifests do not pay for loading their models.
        from klamm_schemas.kubernetes.manifest import job_of_manifest

        return job_of_manifest(data)
    return Job.model_validate(data)


AnyJob = Annotated[SerializeAsAny[Job], PlainValidator(read_job, Job | dict[str, Any])]


def from_kueue(data: Any) -> Any:
    """The definition that a Kueue manifest stands for. Anything else is passed through."""
    if not is_manifest(data):
        return data
    from klamm_schemas.kueue.manifests import definition_of_manifest

    return definition_of_manifest(data)
