"""What Klamm says about jobs, queues and nodes when asked."""

from dataclasses import dataclass, field
from typing import Literal

JobState = Literal["queued", "running", "suspended", "succeeded", "failed", "cancelled"]
FinalState = Literal["succeeded", "failed", "cancelled"]
EndState = Literal["succeeded", "failed", "lost", "preempted", "stopped"]
AttemptState = Literal["pending", "running", EndState]

FINAL_STATES = frozenset({"succeeded", "failed", "cancelled"})


@dataclass(frozen=True, slots=True, kw_only=True)
class AttemptStatus:
    index: int
    number: int
    node: str | None = None
    state: AttemptState
    exit_code: int | None = None
    message: str = ""
    started_at: str | None = None
    ended_at: str | None = None
    follow_up_id: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class FollowUpStatus:
    id: str
    index: int
    due_at: str


@dataclass(frozen=True, slots=True, kw_only=True)
class JobSummary:
    id: str
    uid: str
    queue: str
    priority: int
    labels: dict[str, str]
    state: JobState
    reason: str
    """One word for why the job ended, or for what it waits for."""
    message: str
    completions: int
    running: int
    succeeded: int
    failed: int
    """Counts attempts, not indexes."""
    created_at: str
    finished_at: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class JobStatus(JobSummary):
    completed_indexes: str
    failed_indexes: str
    attempts: list[AttemptStatus]
    follow_ups: list[FollowUpStatus]
    """Those still to come."""
    next_attempts: int | None = None
    """Over HTTP, the value of `attempts_from` that gives the next page of attempts."""


@dataclass(frozen=True, slots=True, kw_only=True)
class NodeStatus:
    name: str
    pool: str
    executor: str
    state: Literal["ready", "cordoned", "lost"]
    resources: dict[str, str]
    labels: dict[str, str] = field(default_factory=dict)
    taints: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True, kw_only=True)
class QuotaUse:
    flavor: str | None
    resource: str
    nominal: str | None
    """Null if the resource is not limited."""
    used: str
    borrowed: str


@dataclass(frozen=True, slots=True, kw_only=True)
class PoolShare:
    pool: str
    share: float
    """The largest fraction that the queue has of any of the pool's resources."""
    fair_share: float
    """Its weight, over that of all the queues that have work in the pool."""


@dataclass(frozen=True, slots=True, kw_only=True)
class QueueStatus:
    """Up to a second old."""

    admitted_jobs: int
    waiting_jobs: int
    resources: list[QuotaUse]
    shares: list[PoolShare]


@dataclass(frozen=True, slots=True, kw_only=True)
class JobPage:
    jobs: list[JobSummary]
    next: int | None
    """The value of `before` that gives the next page."""


@dataclass(frozen=True, slots=True, kw_only=True)
class LogPage:
    index: int
    number: int
    text: str
    next: int
    """The value of `start` that gives what follows."""
    more: bool
    """Whether more is there already."""
    ended: bool
    """Whether the attempt is over, so that no more will come."""
