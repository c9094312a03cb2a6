"""Makes the job that runs a finished one again."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from klamm.errors import BadInputError
from klamm.view.stages import Member, Stages
from klamm.view.store import Store
from klamm_schemas.headers import REPLACES, RERUN_OF, USER
from klamm_schemas.limits import MAX_NAME_LENGTH
from klamm_schemas.private.progress import StoredJob, selection_of
from klamm_schemas.selection import Selection

_SUFFIX_LENGTH = 20


class Rerun(NamedTuple):
    command: dict[str, Any]
    headers: dict[str, str | None]
    """They name the first job, so that the others still find each other once one is deleted."""


def stem_of_rerun(job_id: str) -> str:
    return job_id[: MAX_NAME_LENGTH - _SUFFIX_LENGTH] + "-"


async def plan_rerun(
    store: Store,
    job: StoredJob,
    submitted: str,
    new_id: str,
    *,
    only_failed: bool,
    along_with: Mapping[str, str] | None = None,
) -> Rerun:
    """`along_with` has the new id of each stage of a repair, by its first id."""
    record = job.record
    again = _again(job, submitted, new_id, only_failed=only_failed)
    latest = Member(record, job.spec)
    origin = await _origin_of(store, latest)
    parents = await store.stages_around(origin.spec.depends_on)
    again["depends_on"] = _dependencies(origin, latest, parents, along_with or {})
    shares_results = only_failed or along_with is not None
    headers = {
        USER: record.user,
        REPLACES: latest.first_id,
        RERUN_OF: (record.rerun_of or record.uid) if shares_results else None,
    }
    return Rerun({"type": "submit", "job": again}, headers)


def _again(job: StoredJob, submitted: str, new_id: str, *, only_failed: bool) -> dict[str, Any]:
    """The job as submitted, with the changes that were made to it since."""
    record, completions = job.record, job.spec.completions
    if record.finished_at_ms is None:
        raise BadInputError(f"job {record.job_id} has not finished; wait for it, or cancel it")
    if new_id == record.job_id:
        raise BadInputError(f"a rerun needs another id than {new_id}")
    again: dict[str, Any] = json.loads(submitted) | {
        "id": new_id,
        "queue": record.queue,
        "priority": record.priority,
        "parallelism": record.parallelism or None,
        "suspend": False,
    }
    if record.awaited_class is None:
        again.pop("priority_class", None)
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


async def _origin_of(store: Store, job: Member) -> Member:
    """The first job of its stage that still exists, since a rerun names fewer parents."""
    if job.spec.replaces is None:
        return job
    stage = (await store.stages_around([job.first_id])).of(job.first_id)
    # A later job may have taken the first one's id.
    earlier = [j for j in stage.jobs if j.record.arrival <= job.record.arrival] if stage else []
    return next((j for j in earlier if j.spec.replaces is None), earlier[0] if earlier else job)


def _dependencies(
    origin: Member, latest: Member, parents: Stages, new_ids: Mapping[str, str]
) -> list[dict[str, str]]:
    """Each on the latest job of the parent's stage. One that was met once is left out, since its
    job may be deleted at any time."""
    unmet = _unmet(origin) if _unmet(latest) else set()
    dependencies = {}
    for parent_id, when in origin.spec.parents.items():
        parent = parents.of(parent_id)
        if parent and parent.first_id in new_ids:
            dependencies[new_ids[parent.first_id]] = when
        elif parent_id in unmet:
            dependencies[parent.latest.record.job_id if parent else parent_id] = when
    return [{"id": parent_id, "when": when} for parent_id, when in dependencies.items()]


def _unmet(job: Member) -> set[str]:
    record, spec = job
    # The first release only counted them.
    is_counted_short = record.dependencies_met < len(spec.depends_on) - len(spec.index_parents)
    return set(record.unmet or (spec.depends_on if is_counted_short else ()))
