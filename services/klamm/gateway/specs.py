"""A job as it was submitted, as far as a token may see it."""

import json
from typing import Any

from klamm.auth.keyring import Token
from klamm.gateway.roles import controls
from klamm_schemas.private.progress import JobRecord


def spec_for(token: Token, record: JobRecord, submitted: str) -> dict[str, Any]:
    job: dict[str, Any] = json.loads(submitted)
    if not controls(token, record.queue, record.user):
        hide_values(job)
    return job


def hide_values(job: dict[str, Any]) -> None:
    """People put credentials in `env` and `files`, so only who may rerun the job sees their values.

    They are null for others, which `submit` refuses, so that no job runs with a stand-in.
    """
    for field in ("env", "files"):
        if field in job:
            job[field] = dict.fromkeys(job[field])
    pod = job.get("pod") or {}
    for container in (pod.get("container"), *_as_list(pod.get("spec"), "initContainers")):
        for variable in _as_list(container, "env"):
            if isinstance(variable, dict) and "value" in variable:
                variable["value"] = None


def _as_list(parent: object, name: str) -> list[Any]:
    """Only the API server checks what a job's `pod` holds."""
    value = parent.get(name) if isinstance(parent, dict) else None
    return value if isinstance(value, list) else []
