"""Makes the job that runs a finished one again."""

import json
from collections.abc import Mapping
from typing import Any

from klamm.errors import BadInputError
from klamm.view.stages import Stages
from klamm_schemas.headers import REPLACES, RERUN_OF, USER
from klamm_schemas.ids import made_up_id
from klamm_schemas.limits import MAX_NAME_LENGTH
from klamm_schemas.private.progress import StoredJob, selection_of
from klamm_schemas.selection import Selection

_SUFFIX_LENGTH = 20


def new_id_for(job_id: str) -> str:
    return made_up_id(job_id[: MAX_NAME_LENGTH - _SUFFIX_LENGTH] + "-")


def rerun_of(job: StoredJob, spec: str, new_id: str, *, only_failed: bool) -> dict[str, Any]:
    """The job as submitted, with the changes that were made to it since."""
    record, completions = job.record, job.spec.completions
    if record.finished_at_ms is None:
        raise BadInputError(f"job {record.job_id} has not finished; wait for it, or cancel it")
    if new_id == record.job_id:
        raise BadInputError(f"a rerun needs another id than {new_id}")
    again: dict[str, Any] = json.loads(spec) | {
        "id": new_id,
        "queue": record.queue,
        "priority": record.priority,
        "parallelism": record.parallelism or None,
        "suspend": False,
    }
    if only_failed:
        selection = selection_of(job.spec)
        chosen = selection.bits if selection else (1 << completions) - 1
        left = Selection(chosen & ~Selection.of(job.done("succeeded"), completions).bits)
        if not left.size:
            raise BadInputError(f"every index of job {record.job_id} has succeeded")
        if job.spec.needs.gang:
            raise BadInputError(f"job {record.job_id} is a gang, which can only run as a whole")
        # A success policy speaks of the whole job, which this is not.
        again |= {"indexes": str(left), "success_policy": []}
    return again


def headers_of(job: StoredJob, *, only_failed: bool) -> dict[str, str | None]:
    """Both name the first job, so that the others still find each other once one is deleted."""
    record = job.record
    return {
        USER: record.user,
        REPLACES: job.spec.replaces or record.job_id,
        RERUN_OF: (record.rerun_of or record.uid) if only_failed else None,
    }


def dependencies_of(
    job: StoredJob, stages: Stages, new_ids: Mapping[str, str]
) -> list[dict[str, str]]:
    """Those of its rerun, each on the latest job of the parent's stage.

    `new_ids` has the stages that run again along with it, by their first ids.
    """
    record, spec = job.record, job.spec
    were_met = record.dependencies_met == len(spec.depends_on) - len(spec.index_parents)
    dependencies = {}
    for parent_id, when in spec.parents.items():
        parent = stages.of(parent_id)
        if parent and parent.first_id in new_ids:
            dependencies[new_ids[parent.first_id]] = when
        elif when == "index" and parent:
            dependencies[parent.latest.record.job_id] = when
        # One that was met once is left out, since it may have been deleted since.
        elif not were_met or (when == "index" and record.failed_by_dependency):
            dependencies[parent.latest.record.job_id if parent else parent_id] = when
    return [{"id": parent_id, "when": when} for parent_id, when in dependencies.items()]
