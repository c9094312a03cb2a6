"""What a container or a pod carries, so that the next executor can adopt it."""

from hashlib import blake2b
from typing import Literal, Self

from msgspec import Struct

from klamm.executor.driver import Task
from klamm_schemas.private.leases import AttemptId, Present

OWNER_LABEL = "klamm/executor"
INFO_KEY = "klamm/note"
NAME_PREFIX = "klamm-"


class AttemptInfo(Struct, frozen=True, kw_only=True):
    version: Literal[1] = 1
    present: Present
    job_id: str
    secrets: list[str]
    """The variables that hold them."""
    grace_s: float
    timeout_s: float | None
    disconnect_s: float | None

    @classmethod
    def of(cls, task: Task) -> Self:
        launch = task.launch
        return cls(
            present=task.present,
            job_id=task.job_id,
            secrets=list(task.secrets),
            grace_s=launch.stop_grace_ms / 1000,
            timeout_s=seconds(launch.timeout_ms),
            disconnect_s=seconds(launch.stop_after_disconnect_ms),
        )


def seconds(ms: int | None) -> float | None:
    return None if ms is None else ms / 1000


def name_of(attempt: AttemptId) -> str:
    """The same each time, so that a second container or pod of one attempt is refused."""
    return NAME_PREFIX + str(attempt).replace("/", "-")


def owner_of(identity: str) -> str:
    """Fit for a label's value and for a file's name."""
    return blake2b(identity.encode(errors="surrogateescape"), digest_size=8).hexdigest()
