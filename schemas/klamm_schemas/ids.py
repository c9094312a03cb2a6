"""Making up the id of a job that has none."""

import secrets
from typing import Any

_LONGEST_STEM = 51
"""Leaves a generated name within Kubernetes' 63 characters."""


def is_manifest(data: Any) -> bool:
    return isinstance(data, dict) and ("apiVersion" in data or "kind" in data)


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
