"""What the gateway answers to a command."""

from dataclasses import dataclass

from klamm_schemas.explanation import Explanation
from klamm_schemas.status import JobState


@dataclass(frozen=True, slots=True, kw_only=True)
class Result:
    """The answer to a command: the type of its result event, and that event's main fields.

    The type is `pending` if Kafka has the command but no service has answered yet.
    """

    type: str
    job_id: str | None = None
    uid: str | None = None
    seq: int = 0
    queue: str | None = None
    request_id: str | None = None
    message: str = ""
    spec_differs: bool = False
    name: str | None = None
    """Of a queue, another definition or a schedule."""
    revision: int = 0
    pool: str | None = None
    node: str | None = None
    nodes: int = 0
    """How many nodes the command took effect on. `node` is the first of them."""
    drain_at: str | None = None
    explanation: Explanation | None = None
    state: JobState | None = None
    """Of a `duplicate`: the state of the job that exists."""
    finished_at: str | None = None
    next_at: str | None = None
    """Of a schedule: when its next run is due."""
    run_id: str | None = None
    job_ids: tuple[str, ...] = ()
    """Of a `run_started`."""


@dataclass(frozen=True, slots=True)
class Results:
    """The answer to a list of commands, in its order."""

    results: list[Result]
