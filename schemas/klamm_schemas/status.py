"""What Klamm says about jobs, queues and nodes when asked."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

JobState = Literal["queued", "running", "suspended", "succeeded", "failed", "cancelled"]
FinalState = Literal["succeeded", "failed", "cancelled"]
EndState = Literal["succeeded", "failed", "lost", "preempted", "stopped"]
AttemptState = Literal["pending", "running", EndState]
LogStream = Literal["stdout", "stderr"]

FINAL_STATES = frozenset({"succeeded", "failed", "cancelled"})
DEPENDENCY_FAILED = "DependencyFailed"
NOT_NEEDED = "NotNeeded"
"""The reason of a job that was cancelled since the failure that it waited for never came."""


def state_of_run(endings: Iterable[tuple[str, str]]) -> FinalState:
    """Of finished jobs taken together, from the state and the reason of each."""
    states = {state for state, reason in endings if reason != NOT_NEEDED}
    if "failed" in states:
        return "failed"
    return "cancelled" if "cancelled" in states else "succeeded"


@dataclass(frozen=True, slots=True, kw_only=True)
class AttemptUsage:
    """What was measured of all of an attempt's processes."""

    cpu_seconds: float
    max_memory_bytes: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Progress:
    """The last line of an attempt's `$KLAMM_PROGRESS_FILE`."""

    fraction: float | None = None
    """From 0 to 1, if the line starts with such a number."""
    message: str = ""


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
    usage: AttemptUsage | None = None
    """Null where the driver cannot tell. While the attempt runs, it is what was used so far."""
    progress: Progress | None = None
    """Only while the attempt runs."""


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
    user: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class JobStatus(JobSummary):
    completed_indexes: str
    failed_indexes: str
    attempts: list[AttemptStatus]
    follow_ups: list[FollowUpStatus]
    """Those still to come."""
    next_attempts: int | None = None
    """Over HTTP, the value of `attempts_from` that gives the next page of attempts."""
    resources: dict[str, str] = field(default_factory=dict)
    """What each attempt asks for. `memory_after_oom` may have raised its memory."""
    usage: AttemptUsage | None = None
    """Of all its attempts so far: the sum of their CPU time, and the highest of their peaks."""
    progress: Progress | None = None
    """Of the whole job, while a running attempt reports any."""


@dataclass(frozen=True, slots=True, kw_only=True)
class StageStatus:
    """One job of a pipeline, together with its reruns."""

    name: str
    """The job's first id, without that of the pipeline."""
    depends_on: dict[str, str]
    """The `when` of each dependency, by the name of its stage."""
    job: JobSummary
    """The latest."""
    earlier: list[str]
    """The ids of the jobs that it replaces, the oldest first."""


@dataclass(frozen=True, slots=True, kw_only=True)
class PipelineStatus:
    id: str
    state: JobState
    stages: list[StageStatus]
    """Each comes after those that it depends on."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ScheduleStatus:
    name: str
    uid: str
    revision: int
    cron: str
    time_zone: str
    overlap: str
    queues: list[str]
    """As its jobs name them."""
    paused: bool
    next_at: str | None
    """Null while it is paused."""
    unfinished_runs: int
    last_run_id: str | None
    """Of the latest run that has finished, as is `last_state`."""
    last_state: FinalState | None


@dataclass(frozen=True, slots=True, kw_only=True)
class ScheduleList:
    schedules: list[ScheduleStatus]


@dataclass(frozen=True, slots=True, kw_only=True)
class Measurement:
    """What running attempts used a few seconds ago. Null where the driver cannot tell."""

    cpu: float | None = None
    """The cores that they kept busy."""
    memory_bytes: int | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class JobLoad:
    """A job's running attempts, taken together."""

    id: str
    uid: str
    user: str | None
    queue: str
    attempts: int
    nodes: list[str]
    asked: dict[str, str]
    measured: Measurement | None
    progress: Progress | None


@dataclass(frozen=True, slots=True, kw_only=True)
class JobLoads:
    jobs: list[JobLoad]


@dataclass(frozen=True, slots=True, kw_only=True)
class IndexResult:
    index: int
    env: dict[str, str]
    """Its row of `each`, or its values of `matrix`."""
    result: str | None
    """What it left in `$KLAMM_RESULT_FILE`, or null if it wrote none."""


@dataclass(frozen=True, slots=True, kw_only=True)
class JobResults:
    """Of a job together with the reruns of its failed indexes."""

    results: list[IndexResult]
    """One for each index that succeeded, in their order."""
    jobs: list[str]
    """The ids of those jobs, the oldest first."""
    finished: bool
    """Whether all of those jobs have finished."""
    has_deleted_jobs: bool
    """Whether a job of the chain has been deleted, so that its results are missing."""
    missing: int
    """Counts the indexes that have no row."""
    missing_indexes: str
    """Over HTTP, only the first page has them."""
    next: int | None = None
    """Over HTTP, the value of `from_index` that gives the next page."""


@dataclass(frozen=True, slots=True, kw_only=True)
class NodeStatus:
    name: str
    pool: str
    executor: str
    state: Literal["ready", "cordoned", "lost"]
    resources: dict[str, str]
    labels: dict[str, str] = field(default_factory=dict)
    taints: list[str] = field(default_factory=list)
    quarantine_cause: str | None = None
    """Why the scheduler has taken the node out of service. It stays while the node is on trial."""
    quarantined_until: str | None = None
    """When its trial begins. Until then its state is `cordoned`."""
    drain_at: str | None = None
    """Until then it takes only attempts that are sure to end in time."""
    reason: str | None = None
    """What the operator gave for its cordon or its drain."""


@dataclass(frozen=True, slots=True, kw_only=True)
class LoadedNode(NodeStatus):
    """Its load is up to a second old."""

    attempts: int = 0
    used: dict[str, str] = field(default_factory=dict)
    load: dict[str, float] = field(default_factory=dict)
    """The fraction of each resource that is in use."""
    measured: Measurement | None = None
    """What its attempts really use, while `used` is what they asked for."""


@dataclass(frozen=True, slots=True, kw_only=True)
class NodePage:
    nodes: list[LoadedNode]
    total: int = 0
    next: str | None = None
    """The value of `after` that gives the next page."""


@dataclass(frozen=True, slots=True, kw_only=True)
class QuotaUse:
    flavor: str | None
    resource: str
    nominal: str | None
    """Null if the resource is not limited."""
    used: str
    """The quota that admitted jobs hold, also while they wait for nodes."""
    borrowed: str


@dataclass(frozen=True, slots=True, kw_only=True)
class PoolShare:
    pool: str
    share: float
    """The largest fraction that the queue has of any of the pool's resources."""
    fair_share: float
    """Its weight, over that of all the queues that have work in the pool. In a tree with weights,
    that is worked out level by level."""
    share_with_past_use: float | None = None
    """With a `half_life`, this is what counts in place of `share`."""


@dataclass(frozen=True, slots=True, kw_only=True)
class BudgetUse:
    """Of one resource, in its own unit. So memory is in byte-hours."""

    resource: str
    hours: float
    spent_hours: float
    """It can be more than `hours`, since attempts that run are left to finish."""
    left_hours: float
    renews_at: str


@dataclass(frozen=True, slots=True, kw_only=True)
class QueueStatus:
    """Up to a second old."""

    admitted_jobs: int
    """They hold quota, whether they run or wait for nodes."""
    waiting_jobs: int
    """They wait for quota, and hold none."""
    resources: list[QuotaUse]
    shares: list[PoolShare]
    running_jobs: int | None = None
    """An attempt of each runs. Null while a projector of an earlier release keeps the view."""
    pending_jobs: int | None = None
    """They are queued for quota or for nodes. Null whenever `running_jobs` is."""
    budget: list[BudgetUse] = field(default_factory=list)


@dataclass(frozen=True, slots=True, kw_only=True)
class Sample:
    """Holds from its time until that of the next."""

    time: str
    values: dict[str, float]


@dataclass(frozen=True, slots=True, kw_only=True)
class QueueHistory:
    now: str
    nominal: dict[str, float]
    used: list[Sample]
    """By resource, over all flavors, like `nominal`."""
    shares: dict[str, list[Sample]]
    """By pool. The one value is `share`."""


@dataclass(frozen=True, slots=True, kw_only=True)
class QueueHistories:
    queues: dict[str, QueueHistory]


@dataclass(frozen=True, slots=True, kw_only=True)
class IndexMap:
    """Each list counts the indexes in each cell. Cell n starts at index n times `per_cell`."""

    size: int
    per_cell: int
    succeeded: list[int]
    failed: list[int]
    live: list[int]
    """They have an attempt, which runs or waits for a node."""
    backing_off: list[int]
    waiting: list[int]
    running: list[int] = field(default_factory=list)
    """Those of the live ones whose attempt has started."""
    stopped: list[int] = field(default_factory=list)
    """The job has finished, and their last attempts did not run to an end of their own."""
    first: dict[str, list[int | None]] = field(default_factory=dict)
    """For each state, the lowest such index in each cell. `pending` is live and not running."""
    failed_indexes: list[int] = field(default_factory=list)
    """The lowest hundred."""


@dataclass(frozen=True, slots=True, kw_only=True)
class JobAttempts:
    id: str
    attempts: list[AttemptStatus]


@dataclass(frozen=True, slots=True, kw_only=True)
class Timeline:
    jobs: list[JobAttempts]
    is_complete: bool
    """False if there were too many jobs or attempts to look at them all."""


@dataclass(frozen=True, slots=True, kw_only=True)
class JobCount:
    count: int
    next: int | None
    """The value of `before` that counts further jobs."""


@dataclass(frozen=True, slots=True, kw_only=True)
class JobPage:
    jobs: list[JobSummary]
    next: int | None
    """The value of `before` that gives the next page."""
    total: int | None = None
    """Of all pages. Null with a filter, since only a look at every job could tell."""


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


@dataclass(frozen=True, slots=True, kw_only=True)
class LogPages:
    pages: list[LogPage]
    """In the order of their indexes. Only the last can have `more`."""
    next: int | None
    """The value of `from_index` that gives what follows."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Usage:
    period: str
    """A day, or the start of an hour, in UTC."""
    queue: str
    pool: str
    resource_hours: dict[str, float]
    """In each resource's own unit, so memory is in byte-hours."""
    user: str | None = None
    """Only if it was split by user. Then null stands for the jobs that have none."""


@dataclass(frozen=True, slots=True, kw_only=True)
class UsagePage:
    usage: list[Usage]
    next: str | None
    """The value of `since` that gives the next page."""
