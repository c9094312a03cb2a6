"""What each message does to its job, and what the job then asks of the other services."""

from collections.abc import Callable
from typing import Protocol, TypeVar

from klamm.rescheduler.state import State
from klamm.rescheduler.state.job import Job
from klamm.runtime.core import Batch


class _AboutAJob(Protocol):
    @property
    def uid(self) -> str: ...


M = TypeVar("M", bound=_AboutAJob)


def about_job(handler: Callable[[Job, M, Batch], None]) -> Callable[[State, M, Batch], None]:
    """Hands the handler the job that the message names. An unknown uid changes nothing."""

    def handle(state: State, message: M, batch: Batch) -> None:
        if job := state.jobs.get(message.uid):
            state.changed[message.uid] = job
            handler(job, message, batch)

    return handle
