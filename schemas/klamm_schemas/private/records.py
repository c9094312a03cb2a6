"""What the deduper, admission, the scheduler and the runtime store.

In every state topic, a key that starts with `~` is not about a job. No job id starts with one.
"""

from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from klamm_schemas.codec import AnyDefinition
from klamm_schemas.private.leases import AttemptId, AttemptSample, NodeSpec
from klamm_schemas.private.messages import (
    Define,
    FailedOn,
    NodeKinds,
    Span,
    StopState,
    Wait,
    Work,
)
from klamm_schemas.private.past_use import Spending
from klamm_schemas.private.spec import Amounts, Feature, Flavors, Needs
from klamm_schemas.status import NodeStatus
from klamm_schemas.taints import Tolerations

CHECKPOINT_KEY = "~checkpoint"
HELD_KEY = "~held/"
BACKLOG_KEY = "~backlog/"
RETIREMENT_KEY = "~retirement"
NODE_KINDS_KEY = "~outline/"
USE_KEY = "~use/"
SHARE_KEY = "~share/"
EXECUTOR_KEY = "~executor/"
LOAD_KEY = "~load/"
SAMPLES_KEY = "~samples/"
HOLD_KEY = "~hold/"
EXPLANATION_KEY = "~explanation/"
"""An `explain` whose request id begins so leaves no event. Its answer goes to `catalog` under that
id, with a tombstone right behind it, and the view keeps it for a moment."""

StoredHoldKind = Literal["promise", "earmark", "loan"]

_NOT_STORED = Needs(())


class Layout(Struct, frozen=True, kw_only=True):
    """The first record of `layout`."""

    version: Literal[1] = 1
    cluster_id: str
    partitions: int
    has_compressed_view: bool = False
    """Only a new cluster starts with it, since the first release's gateway cannot read one."""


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
    headers: tuple[tuple[str, bytes], ...] = ()
    """Only those that Klamm reads."""


class Bundle(Struct, frozen=True, kw_only=True):
    """In `job-existence`, under `~backlog/<first offset>`: commands that wait for their turn."""

    version: Literal[1] = 1
    lane: str
    commands: list[WaitingCommand]


class Retirement(Struct, frozen=True, kw_only=True):
    """In `assigned-queues`, under `~retirement`."""

    version: Literal[1] = 1
    queues: list[str]


class NodeKindsRecord(Struct, frozen=True, kw_only=True):
    """In `assigned-queues`, under `~outline/<pool>`."""

    version: Literal[1] = 1
    kinds: NodeKinds = field(name="outline")


class Existence(Struct, frozen=True, kw_only=True, gc=False):
    """In `job-existence`, under the job's id: the id is taken."""

    version: Literal[1] = 1
    job_id: str
    uid: str
    digest: str
    """Of the spec as submitted, however it was spelt."""


class QuotaJob(Struct, kw_only=True, gc=False):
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
    preempted_indexes: tuple[int, ...] = ()
    """Those whose nodes its preemptors need."""
    floor: int = 0
    """The slots that it need not yield to later jobs of its queue and priority."""
    was_admitted: bool = False
    prefers: Flavors | None = None
    """The flavors whose nodes have room for it, while it gives up others for them."""
    lent_until_ms: int = 0
    """It has lent its quota, since it is not expected to have nodes before then."""
    priority: int
    arrival: int
    admitted_at_ms: int = 0
    preemptible: bool
    needs: Needs = _NOT_STORED
    """What one attempt asks of a node. `least` stands for the size of a gang."""
    excluded: tuple[Flavors, ...] = field(default=(), name="shunned")
    """The flavors of which no node could hold the job."""
    expected_ms: int | None = None
    """How long an attempt is expected to run, if anything says."""
    runtime_ms: int | None = None
    """How long after its start an attempt is sure to be over."""
    user: str | None = None
    is_user_limited: bool = False
    """Whether its queue limits each user, so that it stands in line with its user's jobs alone."""

    # The first release stores and reads these in place of `needs`. Add no more of them.
    node_selector: tuple[tuple[str, str], ...] = ()
    tolerations: Tolerations = ()
    features: tuple[Feature, ...] = ()
    gang_label: str | None = None

    def __post_init__(self) -> None:
        if self.needs is _NOT_STORED:
            self.needs = Needs(
                resources_milli=self.resources_milli,
                node_selector=self.node_selector,
                features=self.features,
                tolerations=self.tolerations,
                gang_label=self.gang_label,
            )

    def share_needs(self, needs: Needs) -> None:
        """Point at these needs, so that the jobs of one kind hold one copy between them."""
        self.needs = needs
        self.resources_milli = needs.resources_milli
        self.node_selector = needs.node_selector
        self.tolerations = needs.tolerations
        self.features = needs.features
        self.gang_label = needs.gang_label

    @property
    def needs_to_start(self) -> Needs:
        """With the number of attempts that must be placed together."""
        if self.left == 0:
            # Only a gang has no indexes left to start on the slots that it has.
            return replace(self.needs, gang=self.least)
        return replace(self.needs, least=self.least)

    @property
    def smallest_grant(self) -> int:
        """The fewest further slots that it could use."""
        return max(self.least - self.slots, 1)

    @property
    def staying(self) -> int:
        """The slots that it has and is not giving up."""
        return self.slots if self.evicted_to is None else self.evicted_to

    @property
    def not_preempted(self) -> int:
        """The slots whose attempts have not been told to stop."""
        return self.slots if self.preempted_to is None else self.preempted_to


class WorkRecord(Struct, frozen=True, kw_only=True):
    """In `placements`, under `<uid>/work`."""

    version: Literal[1] = 1
    work: Work


class Demand(Struct, kw_only=True, gc=False):
    """In `placements`, under `<uid>/demand`: the attempts that wait for a node."""

    version: Literal[1] = 1
    queue: str
    priority: int
    spans: tuple[Span, ...] = ()
    avoid: dict[int, str] = field(default_factory=dict)
    unschedulable: Wait | None = field(default=None, name="parked")
    expected_ms: int | None = None
    """How long an attempt is expected to run, if anything says."""
    failed_on: FailedOn = field(default_factory=dict)
    least: int = 1
    """How many of them must be placed together."""


class PlacementRecord(Struct, kw_only=True, gc=False):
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
    metered_user: str | None = None
    started_at_ms: int | None = None
    started_in: tuple[int, int] = (0, 0)
    """The generation and the `seq` of the report that said so."""
    stop_as: StopState | None = None
    """Set once its lease is revoked."""
    stop_cause: str = ""
    stray: bool = False
    """Reported to exist although it has no lease. Its job hears nothing of it."""
    is_standby: bool = False
    """It takes no room yet. The first release counts it as if it did, which is safe."""


class HoldRecord(Struct, frozen=True, kw_only=True):
    """In `placements`, under `~hold/<pool>/<number>/<executor>/<node>`: what one promise, earmark
    or loan keeps of one node. The first release passes over it, and never deletes it."""

    version: Literal[1] = 1
    kind: StoredHoldKind
    attempts: int
    uid: str
    work: Work
    """Without its `launch`. The scheduler has no other record of a job that holds no quota."""
    queue: str
    priority: int
    waiting_since_ms: int
    expires_at_ms: int = 0
    victims: list[AttemptId] = field(default_factory=list)
    """Of an earmark: those on this node."""
    start_ms: float = 0
    """Of a loan, as is `merit`: when the lender is expected to have its room."""
    merit: float = 0


class Quarantine(Struct, frozen=True, kw_only=True):
    """A node that takes no attempts for a while, or is being tried again after that."""

    case: str
    """Names the work whose success on the node would end its trial."""
    cause: str
    length_ms: int
    until_ms: int
    """The end of the quarantine, or of the trial."""
    is_on_trial: bool = False


class ExecutorRecord(Struct, kw_only=True):
    """In `placements`, under `~executor/<address>`."""

    version: Literal[1] = 1
    pool: str
    name: str
    generation: int
    nodes: list[NodeSpec]
    cordoned: list[str] = field(default_factory=list)
    lost_at_ms: int | None = None
    is_forgotten: bool = False
    """It has been lost for so long that only its cordons and drains are kept."""
    # These go by node.
    quarantines: dict[str, Quarantine] = field(default_factory=dict)
    drains_at_ms: dict[str, int] = field(default_factory=dict)
    """The drains that are still to come."""
    reasons: dict[str, str] = field(default_factory=dict)
    """Of cordons and drains."""


class NodeList(Struct, frozen=True, kw_only=True):
    """In `catalog`, under `~executor/<address>`."""

    version: Literal[1] = 1
    nodes: list[NodeStatus]


class NodeLoad(Struct, frozen=True, kw_only=True):
    """In `catalog`, under `~load/<executor's address>/<node>`, while the node has attempts."""

    version: Literal[1] = 1
    attempts: int
    used_milli: Amounts


class ExecutorSamples(Struct, frozen=True, kw_only=True):
    """In `catalog`, under `~samples/<executor's address>`, while it has any and is not lost.

    An attempt may have ended since.
    """

    version: Literal[1] = 1
    at_ms: int
    samples: list[AttemptSample]


class QueueUse(Struct, frozen=True, kw_only=True):
    """In `catalog`, under `~use/<queue>`."""

    version: Literal[1] = 1
    queue: str
    admitted_jobs: int = 0
    waiting_jobs: int = 0
    used_milli: tuple[tuple[str, str, int], ...] = ()
    """By flavor and resource."""
    spendings: tuple[Spending, ...] = ()
    """Of its budget, one for each pool."""


class QueueShare(Struct, frozen=True, kw_only=True):
    """In `catalog`, under `~share/<pool>/<queue>`, while the queue has work in the pool."""

    version: Literal[1] = 1
    pool: str
    queue: str
    share: float
    share_with_past_use: float | None = None
    """Of a queue with a half-life."""
