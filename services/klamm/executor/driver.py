"""The line between an executor and whatever really runs attempts."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from klamm_schemas.private.leases import AttemptId, End, Gang, LogChunk, Present, Start
from klamm_schemas.private.spec import Feature, Launch

OnOutput = Callable[[str, LogChunk], None]
"""Takes the job's id and what one of its attempts printed."""


@dataclass(frozen=True, slots=True)
class Task:
    """An attempt to launch."""

    present: Present
    job_id: str
    launch: Launch
    gang: Gang | None = None
    queue: str = ""
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Their values, by variable."""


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


class RealDriver(Driver, Protocol):
    """One whose attempts outlive the executor."""

    @property
    def features(self) -> tuple[Feature, ...]: ...

    async def catch_up(self, observer: Observer, on_output: OnOutput) -> None:
        """Adopt what is left from earlier executors. Comes before any other call."""

    async def listen(self) -> None:
        """Keep the observer told, for ever."""

    def renew(self, at_s: float) -> None:
        """Attempts under `stop_after_disconnect` count from this time of the steady clock."""

    def kill_all(self) -> None: ...
