"""The interface between an executor and the drivers that run its attempts."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from klamm_schemas.private.leases import (
    AttemptId,
    AttemptSample,
    Delay,
    End,
    Gang,
    LogChunk,
    Present,
    Start,
)
from klamm_schemas.private.spec import Feature, Launch, Row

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
    """The values of the job's secrets, by the name of the variable that gets each."""
    row: Row | None = None


class Driver(Protocol):
    """No method blocks. The driver reports the result of a call to its observer."""

    def launch(self, task: Task) -> None: ...

    def stop(self, attempt: AttemptId) -> None:
        """Stops an attempt. It ends as `stopped`, unless it has ended already."""

    def forget(self, attempts: list[AttemptId]) -> None:
        """Drops attempts whose ends are in Kafka, so that a restart need not recover them."""


class Observer(Protocol):
    def adopt(self, present: Present, job_id: str) -> None:
        """The attempt was there before this executor started."""

    def delayed(self, delay: Delay) -> None: ...

    def started(self, start: Start) -> None: ...

    def sampled(self, sample: AttemptSample) -> None: ...

    def ended(self, end: End) -> None: ...


class RealDriver(Driver, Protocol):
    """A driver whose attempts outlive the executor, unlike those of a simulation."""

    @property
    def features(self) -> tuple[Feature, ...]: ...

    @property
    def protocol(self) -> int:
        """The newest that it can honour now. It is known once the driver has caught up."""

    async def catch_up(self, observer: Observer, on_output: OnOutput) -> None:
        """Adopts the attempts that earlier executors left. Call this before any other method."""

    async def listen(self) -> None:
        """Reports starts, ends and output to the observer, and never returns."""

    def renew(self, at_s: float) -> None:
        """Restarts the `stop_after_disconnect` timers from this time on the steady clock."""

    def kill_all(self) -> None: ...
