"""Makes the job that runs a finished one again."""

import json
from typing import Any

from klamm.errors import BadInputError
from klamm_schemas.ids import made_up_id
from klamm_schemas.limits import MAX_NAME_LENGTH
from klamm_schemas.private.progress import StoredJob, selection_of
from klamm_schemas.selection import Selection

_SUFFIX_LENGTH = 20


def rerun_of(job: StoredJob, spec: str, new_id: str | None, *, only_failed: bool) -> dict[str, Any]:
    """The job as submitted, with the changes that were made to it since."""
    record, completions = job.record, job.spec.completions
    if record.finished_at_ms is None:
        raise BadInputError(f"job {record.job_id} has not finished; wait for it, or cancel it")
    if new_id == record.job_id:
        raise BadInputError(f"a rerun needs another id than {new_id}")
    again: dict[str, Any] = json.loads(spec) | {
        "id": new_id or made_up_id(record.job_id[: MAX_NAME_LENGTH - _SUFFIX_LENGTH] + "-"),
        "queue": record.queue,
        "priority": record.priority,
        "parallelism": record.parallelism or None,
        "suspend": False,
    }
    if record.dependencies_met == len(job.spec.depends_on):
        # They succeeded once, and may have been deleted since.
        again["depends_on"] = []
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
