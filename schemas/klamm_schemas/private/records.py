"""What the deduper, admission, the scheduler and the runtime store.

In every state topic, a key that starts with `~` is not about a job. No job id starts with one.
"""

from dataclasses import dataclass, field
from typing import Literal

from klamm_schemas.private.leases import Node
from klamm_schemas.private.messages import QueueOrder, Span, StopState, Wait, Work
from klamm_schemas.private.plan import Amounts
from klamm_schemas.queue import Queue
from klamm_schemas.status import NodeStatus

CHECKPOINT_KEY = "~checkpoint"
QUEUE_KEY = "~queue/"
EXECUTOR_KEY = "~executor/"


@dataclass(frozen=True, slots=True, kw_only=True)
class Layout:
    """The first record of `layout`."""

    version: Literal[1] = 1
    cluster_id: str
    partitions: int


@dataclass(slots=True, kw_only=True)
class Checkpoint:
    """How far a partition has got. Written in each of its transactions."""

    version: Literal[1] = 1
    positions: dict[str, int] = field(default_factory=dict)
    """The next offset to read, by topic."""
    received: dict[str, int] = field(default_factory=dict)
    """The last envelope taken, by sender."""
    sent: dict[str, int] = field(default_factory=dict)
    """The last envelope sent, by receiver."""


@dataclass(frozen=True, slots=True, kw_only=True)
class QueueRecord:
    """Under `~queue/<name>`, wherever a queue is known, and in `catalog`."""

    version: Literal[1] = 1
    queue: Queue
    revision: int
    orders: tuple[QueueOrder, ...] = ()
    """In the deduper: changes held back while the first one waits for a `RetireAnswer`."""
    retired: bool = False
    """In admission: another partition serves the queue now."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Existence:
    """In `job-existence`, under the job's id: the id is taken."""

    version: Literal[1] = 1
    job_id: str
    uid: str
    digest: str
    """Of the spec as submitted, however it was spelt."""


@dataclass(slots=True, kw_only=True)
class Assignment:
    """In `assigned-queues`, under `<job id>/<uid>/<partition>`: `queue` is charged `slots`
    times `resources_milli`. A job that waits for quota has a record with no slots."""

    version: Literal[1] = 1
    job_id: str
    uid: str
    epoch: int
    queue: str
    resources_milli: Amounts
    slots: int = 0
    least: int
    most: int
    evicted_to: int | None = None
    priority: int
    arrival: int
    preemptible: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class WorkRecord:
    """In `placements`, under `<uid>/work`."""

    version: Literal[1] = 1
    work: Work


@dataclass(slots=True, kw_only=True)
class Demand:
    """In `placements`, under `<uid>/demand`: the attempts that wait for a node."""

    version: Literal[1] = 1
    queue: str
    priority: int
    spans: list[Span] = field(default_factory=list)
    avoid: dict[int, str] = field(default_factory=dict)
    parked: Wait | None = None


@dataclass(slots=True, kw_only=True)
class Placement:
    """In `placements`, under `<uid>/<index>/<number>/<executor's address>`: an attempt that
    takes room on a node."""

    version: Literal[1] = 1
    node: str
    resources_milli: Amounts
    started_at_ms: int | None = None
    stop_as: StopState | None = None
    """Set once its lease is revoked."""
    stop_cause: str = ""
    stray: bool = False
    """Reported to exist although it has no lease. Its job hears nothing of it."""


@dataclass(slots=True, kw_only=True)
class ExecutorRecord:
    """In `placements`, under `~executor/<address>`."""

    version: Literal[1] = 1
    pool: str
    name: str
    generation: int
    nodes: list[Node]
    cordoned: list[str] = field(default_factory=list)
    lost_at_ms: int | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class NodeList:
    """In `catalog`, under `~executor/<address>`."""

    version: Literal[1] = 1
    nodes: list[NodeStatus]


def initial_queues() -> dict[str, QueueRecord]:
    """The queues that exist from the start, and are stored only once they change."""
    return {"default": QueueRecord(queue=Queue(name="default"), revision=0)}
