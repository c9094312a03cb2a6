"""Why a job waits, in numbers. The services that decide fill it in when asked."""

from dataclasses import dataclass, field

from klamm_schemas.status import BudgetUse, JobState


@dataclass(frozen=True, slots=True, kw_only=True)
class Shortage:
    flavor: str | None
    resource: str
    needed: str
    available: str
    """To this queue now, with what it could borrow."""
    short_by: str
    nominal: str
    used: str


@dataclass(frozen=True, slots=True, kw_only=True)
class QuotaFindings:
    slots: int
    wanted: int
    flavors: tuple[str, ...] = ()
    place: int | None = None
    """Among the queue's jobs that want more slots, from 1."""
    waiting: int = 0
    shortages: list[Shortage] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    budget: list[BudgetUse] = field(default_factory=list)
    """Of the resources that the job needs."""


@dataclass(frozen=True, slots=True, kw_only=True)
class CohortShare:
    name: str
    share: float
    """Of its queues together, with the past use of those that have a `half_life`."""
    fair_share: float


@dataclass(frozen=True, slots=True, kw_only=True)
class NodeFindings:
    pool: str
    pending: int
    """Attempts that wait for a node."""
    place: int | None = None
    """Among the queue's jobs that wait for a node, from 1."""
    waiting: int = 0
    share: float = 0
    fair_share: float = 0
    share_with_past_use: float | None = None
    """With a `half_life`, this is what counts in place of `share`."""
    cohorts: list[CohortShare] = field(default_factory=list)
    """In a tree with weights: those above the queue, the nearest first."""
    nodes: int = 0
    faults: dict[str, int] = field(default_factory=dict)
    """How many nodes fail on what. Each counts once, under its first fault."""
    notes: list[str] = field(default_factory=list)


@dataclass(slots=True, kw_only=True)
class Explanation:
    id: str
    uid: str
    queue: str
    priority: int
    """The one that counts, which is no higher than the queue's `max_priority`."""
    state: JobState
    reason: str
    message: str
    preempted: str | None = None
    """Why an attempt was last preempted, and for whom."""
    quota: QuotaFindings | None = None
    nodes: NodeFindings | None = None
    estimated_start_at: str | None = None
    """When a queued job is expected to start. Null if there is no basis for an estimate."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ExplanationText:
    text: str
    estimated_start_at: str | None
