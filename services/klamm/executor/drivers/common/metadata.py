"""The name, label and data on a container or a pod that let the next executor adopt it."""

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
    """The names of the variables that hold secrets."""
    grace_s: float
    timeout_s: float | None
    disconnect_s: float | None
    stall_s: float | None = None
    memory_limit_bytes: int | None = None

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
            stall_s=seconds(launch.stall_timeout_ms),
            memory_limit_bytes=dict(launch.limits_milli).get("memory", 0) // 1000 or None,
        )


def seconds(ms: int | None) -> float | None:
    return None if ms is None else ms / 1000


def name_of(attempt: AttemptId) -> str:
    """An attempt always gets the same name, so a second container or pod for it is refused."""
    return NAME_PREFIX + str(attempt).replace("/", "-")


def owner_of(identity: str) -> str:
    """Hashes an executor's identity into text that is valid in a label and in a file's name."""
    return blake2b(identity.encode(errors="surrogateescape"), digest_size=8).hexdigest()
