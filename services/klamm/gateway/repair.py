"""Chooses the stages that a repair runs again: what failed, and all that failed because of it."""

from collections import defaultdict

from klamm.view.stages import Member, Stage, Stages
from klamm_schemas.status import DEPENDENCY_FAILED, NOT_NEEDED


def is_spoilt(job: Member) -> bool:
    return job.record.finished_at_ms is not None and job.record.state != "succeeded"


def to_repair(stages: Stages, named: Stage | None) -> list[Stage]:
    """Those around the named stage, or else all. Each comes after its parents."""
    wanted = set(stages.all) if named is None else _causes_and_effects(stages, named)
    chosen: dict[Stage, None] = {}
    for stage in stages.in_order():
        if stage not in wanted or not is_spoilt(stage.latest):
            continue
        # It may be needed after all, if what it watched runs again.
        is_needed = stage.latest.record.reason != NOT_NEEDED
        if is_needed or any(parent in chosen for parent in stages.parents(stage)):
            chosen[stage] = None
    return list(chosen)


def _causes_and_effects(stages: Stages, named: Stage) -> set[Stage]:
    dependents: dict[Stage, list[Stage]] = defaultdict(list)
    for stage in stages.all:
        for parent in stages.parents(stage):
            dependents[parent].append(stage)
    found, left = {named}, [named]
    while left:
        stage = left.pop()
        causes = [
            parent
            for parent, when in stages.parents(stage).items()
            if when in ("succeeded", "index") and is_spoilt(stage.latest)
        ]
        effects = [other for other in dependents[stage] if _is_victim(other.latest)]
        for other in (*causes, *effects):
            if other not in found and is_spoilt(other.latest):
                found.add(other)
                left.append(other)
    return found


def _is_victim(job: Member) -> bool:
    record = job.record
    return record.reason in (DEPENDENCY_FAILED, NOT_NEEDED) or record.failed_by_dependency > 0
