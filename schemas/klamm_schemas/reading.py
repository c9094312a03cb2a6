"""Reads a job or a definition in either of its forms: Klamm's own, or a manifest."""

import secrets
from typing import Any

from klamm_schemas.job import Job

_LONGEST_STEM = 51
"""Leaves a generated name within Kubernetes' 63 characters."""


def is_manifest(data: Any) -> bool:
    return isinstance(data, dict) and ("apiVersion" in data or "kind" in data)


def read_job(data: Any) -> Job:
    """Raises `ValidationError`."""
    if is_manifest(data):
        # Only now, so that those who write no manifests do not pay for loading their models.
        from klamm_schemas.kubernetes.manifest import job_of_manifest

        return job_of_manifest(data)
    return Job.model_validate(data)


def from_kueue(data: Any) -> Any:
    """The definition that a Kueue manifest stands for. Anything else is passed through."""
    if not is_manifest(data):
        return data
    from klamm_schemas.kueue.manifests import definition_of_manifest

    return definition_of_manifest(data)


def with_id(data: Any) -> Any:
    """The job, with an id made up if it has none. That is for clients to do: on Kafka, each
    repeat of the record would make another job."""
    if not is_manifest(data):
        return {"id": made_up_id()} | data if isinstance(data, dict) else data
    metadata = data.get("metadata")
    stem = metadata.get("generateName") if isinstance(metadata, dict) else None
    if isinstance(stem, str) and stem and not metadata.get("name"):
        return data | {"metadata": metadata | {"name": made_up_id(stem[:_LONGEST_STEM])}}
    return data


def made_up_id(stem: str = "job-") -> str:
    return stem + secrets.token_hex(6)
