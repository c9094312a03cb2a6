"""What consumers read from `events` and `dead-letters`.

New types and fields may appear at any time: ignore those that you do not know.
"""

from dataclasses import dataclass, field
from typing import Literal

from klamm_schemas.explanation import Explanation
from klamm_schemas.status import AttemptUsage, EndState, FinalState, JobState


@dataclass(slots=True, kw_only=True)
class Event:
    """The fields of every event."""

    version: Literal[1] = 1
    type: str
    job_id: str | None = None
    uid: str | None = None
    """The incarnation of the job. Null if the event is about no job that exists."""
    seq: int = 0
    """Counts the events of one uid, from 1 and without gaps."""
    time: str = ""
    queue: str | None = None
    labels: dict[str, str] = field(default_factory=dict)
    request_id: str | None = None
    """Set on the one event that is the result of a command that carried it."""


@dataclass(slots=True, kw_only=True)
class Accepted(Event):
    """A submit made a new job."""

    type: Literal["accepted"] = "accepted"
    arrival: int = 0
    """Ranks the job by age: about the microsecond of acceptance, and never the same twice."""


@dataclass(slots=True, kw_only=True)
class Duplicate(Event):
    """A submit was dropped, since a job with its id exists."""

    type: Literal["duplicate"] = "duplicate"
    spec_differs: bool
    message: str
    state: JobState | None = None
    """Of the job that exists."""
    finished_at: str | None = None


@dataclass(slots=True, kw_only=True)
class Rejected(Event):
    """A command was invalid, or cannot be carried out."""

    type: Literal["rejected"] = "rejected"
    message: str


@dataclass(slots=True, kw_only=True)
class NotFound(Event):
    """A command named a job that does not exist."""

    type: Literal["not_found"] = "not_found"
    message: str


@dataclass(slots=True, kw_only=True)
class Admitted(Event):
    """A job that held no quota was granted some."""

    type: Literal["admitted"] = "admitted"
    slots: int
    flavors: tuple[str, ...] = ()


@dataclass(slots=True, kw_only=True)
class AttemptStarted(Event):
    """An attempt's process is running."""

    type: Literal["attempt_started"] = "attempt_started"
    index: int
    number: int
    node: str
    started_at: str


@dataclass(slots=True, kw_only=True)
class AttemptEnded(Event):
    """An attempt is over. `started_at` is null if its process never ran."""

    type: Literal["attempt_ended"] = "attempt_ended"
    index: int
    number: int
    node: str
    state: EndState
    exit_code: int | None
    message: str
    started_at: str | None
    ended_at: str
    follow_up_id: str | None
    usage: AttemptUsage | None = None
    """Null where the driver cannot tell."""


@dataclass(slots=True, kw_only=True)
class FollowUpScheduled(Event):
    """An index will run again after a delay."""

    type: Literal["follow_up_scheduled"] = "follow_up_scheduled"
    follow_up_id: str
    index: int
    due_at: str


@dataclass(slots=True, kw_only=True)
class Acknowledged(Event):
    """A command took effect. A job that is told to end does so once its attempts have."""

    type: Literal["cancelling", "deleting", "suspended", "resumed", "retried", "updated"]


@dataclass(slots=True, kw_only=True)
class Finished(Event):
    """The job is over, and none of its attempts is left. Once for each uid."""

    type: Literal["finished"] = "finished"
    state: FinalState
    reason: str
    message: str
    succeeded: int
    failed: int


@dataclass(slots=True, kw_only=True)
class Deleted(Event):
    """The job is gone and its id is free. The last event of its uid."""

    type: Literal["deleted"] = "deleted"


@dataclass(slots=True, kw_only=True)
class Explained(Event):
    """The answer to `explain`. It is no part of the job's life, so its `uid` is null."""

    type: Literal["explained"] = "explained"
    explanation: Explanation


DefinitionResult = Literal[
    "queue_applied",
    "cohort_applied",
    "flavor_applied",
    "alias_applied",
    "priority_class_applied",
    "topology_applied",
    "queue_deleted",
    "cohort_deleted",
    "flavor_deleted",
    "alias_deleted",
    "priority_class_deleted",
    "topology_deleted",
]


@dataclass(slots=True, kw_only=True)
class Redefined(Event):
    """A queue or another definition was applied or deleted. Keyed by its name."""

    type: DefinitionResult
    name: str
    revision: int
    """0 once it is deleted."""


NodeResult = Literal["node_cordoned", "node_uncordoned", "node_draining"]


@dataclass(slots=True, kw_only=True)
class NodeChanged(Event):
    """A command for a node took effect. Keyed by the node's name."""

    type: NodeResult
    pool: str
    node: str
    """If labels have chosen several, the first by name."""
    nodes: int = 1
    """How many it took effect on."""
    drain_at: str | None = None
    """Of a drain that is still to come."""


@dataclass(slots=True, kw_only=True)
class ScheduleEvent(Event):
    """The fields of every event of a schedule. It is keyed by the name."""

    name: str
    queues: tuple[str, ...] = ()
    """Of its jobs."""


ScheduleResult = Literal[
    "schedule_applied", "schedule_deleted", "schedule_paused", "schedule_resumed"
]


@dataclass(slots=True, kw_only=True)
class ScheduleChanged(ScheduleEvent):
    """A command for a schedule took effect."""

    type: ScheduleResult
    revision: int
    """0 once it is deleted."""
    next_at: str | None


@dataclass(slots=True, kw_only=True)
class RunStarted(ScheduleEvent):
    """A schedule has submitted the jobs of a run."""

    type: Literal["run_started"] = "run_started"
    run_id: str
    job_ids: tuple[str, ...]


@dataclass(slots=True, kw_only=True)
class RunSkipped(ScheduleEvent):
    """A time of a schedule, or a trigger, has no run."""

    type: Literal["run_skipped"] = "run_skipped"
    run_id: str
    message: str


@dataclass(slots=True, kw_only=True)
class RunFinished(ScheduleEvent):
    """Every job of a run has finished."""

    type: Literal["run_finished"] = "run_finished"
    run_id: str
    state: FinalState


AnyEvent = (
    Accepted
    | Duplicate
    | Rejected
    | NotFound
    | Admitted
    | AttemptStarted
    | AttemptEnded
    | FollowUpScheduled
    | Acknowledged
    | Finished
    | Deleted
    | Explained
    | Redefined
    | NodeChanged
    | ScheduleChanged
    | RunStarted
    | RunSkipped
    | RunFinished
)


@dataclass(frozen=True, slots=True, kw_only=True)
class DeadLetter:
    """A record that Klamm could not use, and why."""

    version: Literal[1] = 1
    time: str
    topic: str
    partition: int
    offset: int
    cause: str
    key: str | None
    value: str | None
    """The record as text, with bytes that are not UTF-8 escaped, cut short if it is too large."""
    size_bytes: int


@dataclass(frozen=True, slots=True, kw_only=True)
class DeadLetterPage:
    dead_letters: list[DeadLetter]
    next: str | None
    """The value of `before` that gives the next page."""
