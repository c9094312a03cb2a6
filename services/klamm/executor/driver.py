"""The line between an executor and whatever really runs attempts."""

from dataclasses import dataclass
from typing import Protocol

from klamm_schemas.private.leases import AttemptId, End, Gang, Present, Start
from klamm_schemas.private.plan import Launch


@dataclass(frozen=True, slots=True)
class Task:
    """An attempt to launch."""

    present: Present
    job_id: str
    launch: Launch
    gang: Gang | None = None


class Driver(Protocol):
    """No method waits. What follows from a call is told to the driver's observer."""

    def launch(self, task: Task) -> None: ...

    def stop(self, attempt: AttemptId) -> None:
        """It ends as `stopped`, unless it has ended already."""

    def forget(self, attempts: list[AttemptId]) -> None:
        """Kafka has their ends, so they need not be remembered across a restart."""


class Observer(Protocol):
    def adopt(self, present: Present, job_id: str) -> None:
        """The attempt was there before this executor started."""

    def started(self, start: Start) -> None: ...

    def ended(self, end: End) -> None: ...
