"""What the end of a parent means for the job that waits for it."""

from klamm_schemas.dependency import When
from klamm_schemas.private.messages import Watched
from klamm_schemas.private.progress import Outcome
from klamm_schemas.status import DEPENDENCY_FAILED, NOT_NEEDED

CYCLE = "DependencyCycle"
FEWER_INDEXES = "FewerIndexes"
"""In a `Watched`: the parent lacks some of the indexes that are waited for."""

_ENDINGS = {"succeeded": "succeeded", "failed": "failed", "cancelled": "was cancelled"}


def outcome_after(answer: Watched, when: When) -> Outcome | None:
    """None if the job goes on. With `index` it does, with those indexes that are cleared."""
    because = f"it depends on {answer.parent_id}, which"
    if answer.state is None:
        return Outcome("failed", "DependencyMissing", f"{because} does not exist")
    if answer.reason == CYCLE:
        return Outcome("failed", CYCLE, f"{because} depends on a cycle of jobs")
    if answer.reason == FEWER_INDEXES:
        message = f"it depends on each index of {answer.parent_id}, which has fewer indexes"
        return Outcome("failed", DEPENDENCY_FAILED, message)
    if when in ("finished", answer.state):
        return None
    if answer.reason == NOT_NEEDED:
        return Outcome("cancelled", NOT_NEEDED, f"{because} was not needed")
    if when == "failed":
        message = f"it waited for a failure of {answer.parent_id}, which {_ENDINGS[answer.state]}"
        return Outcome("cancelled", NOT_NEEDED, message)
    if when == "index":
        return None
    return Outcome("failed", DEPENDENCY_FAILED, f"{because} {_ENDINGS[answer.state]}")
