"""What the deduper, admission, the scheduler and the runtime store.

In every state topic, a key that starts with `~` is not about a job. No job id starts with one.
"""

from typing import Literal

from msgspec import Struct, field

from klamm_schemas.codec import AnyDefinition
from klamm_schemas.private.leases import Node
from klamm_schemas.private.messages import (
    Define,
    Outline,
    Span,
    StopState,
    Wait,
    Work,
)
from klamm_schemas.private.spec import Amounts, Feature, Flavors
from klamm_schemas.status import NodeStatus
from klamm_schemas.taints import Tolerations

CHECKPOINT_KEY = "~checkpoint"
HELD_KEY = "~held/"
BACKLOG_KEY = "~backlog/"
RETIREMENT_KEY = "~retirement"
OUTLINE_KEY = "~outline/"
USE_KEY = "~use/"
SHARE_KEY = "~share/"
EXECUTOR_KEY = "~executor/"
LOAD_KEY = "~load/"


class Layout(Struct, frozen=True, kw_only=True):
    """The first record of `layout`."""

    version: Literal[1] = 1
    cluster_id: str
    partitions: int


class Checkpoint(Struct, kw_only=True):
    """How far a partition has got. Written in each of its transactions."""

    version: Literal[1] = 1
    positions: dict[str, int] = field(default_factory=dict)
    """The next offset to read, by topic."""
    received: dict[str, int] = field(default_factory=dict)
    """The last envelope taken, by sender."""
    sent: dict[str, int] = field(default_factory=dict)
    """The last envelope sent, by receiver."""


class DefinitionRecord(Struct, frozen=True, kw_only=True):
    """Under `~<kind>/<name>`, in every partition of every service, and in `catalog`."""

    version: Literal[1] = 1
    definition: AnyDefinition
    revision: int


class HeldChange(Struct, frozen=True, kw_only=True):
    """In `job-existence`, under `~held/<number>`. The first waits for a `RetireAnswer`, and the
    others for their turn."""

    version: Literal[1] = 1
    change: Define


class WaitingCommand(Struct, frozen=True, array_like=True, gc=False):
    """A record of `commands`, as it was read."""

    offset: int
    key: bytes | None
    value: bytes | None


class Bundle(Struct, frozen=True, kw_only=True):
    """In `job-existence`, under `~backlog/<first offset>`: commands that wait for their turn."""

    version: Literal[1] = 1
    lane: str
    commands: list[WaitingCommand]


class Retirement(Struct, frozen=True, kw_only=True):
    """In `assigned-queues`, under `~retirement`."""

    version: Literal[1] = 1
    queues: list[str]


class OutlineRecord(Struct, frozen=True, kw_only=True):
    """In `assigned-queues`, under `~outline/<pool>`."""

    version: Literal[1] = 1
    outline: Outline


class Existence(Struct, frozen=True, kw_only=True, gc=False):
    """In `job-existence`, under the job's id: the id is taken."""

    version: Literal[1] = 1
    job_id: str
    uid: str
    digest: str
    """Of the spec as submitted, however it was spelt."""


class Assignment(Struct, kw_only=True, gc=False):
    """In `assigned-queues`, under `<job id>/<uid>/<partition>`: `queue` is charged `slots`
    times `resources_milli`, on `flavors`. A job that waits for quota has a record with no slots."""

    version: Literal[1] = 1
    job_id: str
    uid: str
    epoch: int
    queue: str
    resources_milli: Amounts
    slots: int = 0
    grants: int = 0
    flavors: Flavors = ()
    least: int
    most: int
    left: int = 0
    promised: int = 0
    """Further slots that are held for it, until other jobs have given them up."""
    preemptions: int = 0
    """How often it has preempted others, since it last kept its slots for long."""
    evicted_to: int | None = None
    preempted_to: int | None = None
    cause: str = ""
    """Of the eviction."""
    priority: int
    arrival: int
    admitted_at_ms: int = 0
    preemptible: bool
    node_selector: tuple[tuple[str, str], ...] = ()
    tolerations: Tolerations = ()
    features: tuple[Feature, ...] = ()
    gang_label: str | None = None
    shunned: tuple[Flavors, ...] = ()


class WorkRecord(Struct, frozen=True, kw_only=True):
    """In `placements`, under `<uid>/work`."""

    version: Literal[1] = 1
    work: Work


class Demand(Struct, kw_only=True, gc=False):
    """In `placements`, under `<uid>/demand`: the attempts that wait for a node."""

    version: Literal[1] = 1
    queue: str
    priority: int
    spans: list[Span] = field(default_factory=list)
    avoid: dict[int, str] = field(default_factory=dict)
    parked: Wait | None = None


class Placement(Struct, kw_only=True, gc=False):
    """In `placements`, under `<uid>/<index>/<number>/<executor's address>`: an attempt that
    takes room on a node."""

    version: Literal[1] = 1
    node: str
    resources_milli: Amounts
    gpus: tuple[int, ...] = ()
    leader_port: int | None = None
    leased_at_ms: int = 0
    metered_queue: str | None = None
    """The queue whose usage it adds to."""
    started_at_ms: int | None = None
    stop_as: StopState | None = None
    """Set once its lease is revoked."""
    stop_cause: str = ""
    stray: bool = False
    """Reported to exist although it has no lease. Its job hears nothing of it."""


class ExecutorRecord(Struct, kw_only=True):
    """In `placements`, under `~executor/<address>`."""

    version: Literal[1] = 1
    pool: str
    name: str
    generation: int
    nodes: list[Node]
    cordoned: list[str] = field(default_factory=list)
    lost_at_ms: int | None = None


class NodeList(Struct, frozen=True, kw_only=True):
    """In `catalog`, under `~executor/<address>`."""

    version: Literal[1] = 1
    nodes: list[NodeStatus]


class NodeLoad(Struct, frozen=True, kw_only=True):
    """In `catalog`, under `~load/<executor's address>/<node>`, while the node has attempts."""

    version: Literal[1] = 1
    attempts: int
    used_milli: Amounts


class QueueUse(Struct, frozen=True, kw_only=True):
    """In `catalog`, under `~use/<queue>`."""

    version: Literal[1] = 1
    queue: str
    admitted_jobs: int = 0
    waiting_jobs: int = 0
    used_milli: tuple[tuple[str, str, int], ...] = ()
    """By flavor and resource."""


class QueueShare(Struct, frozen=True, kw_only=True):
    """In `catalog`, under `~share/<pool>/<queue>`, while the queue has work in the pool."""

    version: Literal[1] = 1
    pool: str
    queue: str
    share: float
