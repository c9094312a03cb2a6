"""What the deciding services tell each other.

Each message arrives once, and in order with the others from the same partition. One that names
an unknown uid, a stale epoch or a superseded attempt changes nothing.
"""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import Field

from klamm_schemas.commands import NodeVerb, Verb
from klamm_schemas.explanation import Explanation
from klamm_schemas.private.leases import Node
from klamm_schemas.private.plan import Flavors, Needs, Plan
from klamm_schemas.queue import Definition, Kind
from klamm_schemas.status import EndState, FinalState

# Commands: between deduper partitions, then on to the rescheduler.


@dataclass(frozen=True, slots=True)
class Submission:
    """A valid submit, on its way to the deduper partition that owns the id."""

    job_id: str
    queue: str
    priority: int
    parallelism: int
    suspend: bool
    plan: Plan
    spec: str
    """The job as JSON text, which is kept for a rerun."""
    request_id: str | None
    type: Literal["submission"] = "submission"


@dataclass(frozen=True, slots=True)
class Order:
    """A command for an existing job. By the time the rescheduler gets it, `uid` is set."""

    verb: Verb | Literal["update", "explain"]
    job_id: str
    uid: str | None
    request_id: str | None = None
    queue: str | None = None
    priority: int | None = None
    parallelism: int | None = None
    type: Literal["order"] = "order"


@dataclass(frozen=True, slots=True)
class Create:
    uid: str
    submission: Submission
    type: Literal["create"] = "create"


@dataclass(frozen=True, slots=True)
class Repeated:
    """A submit was dropped as a duplicate of this job."""

    uid: str
    spec_differs: bool
    request_id: str | None
    type: Literal["repeated"] = "repeated"


@dataclass(frozen=True, slots=True)
class Expire:
    """The TTL has passed. The deduper frees the id and only then orders the delete, so a
    producer that has seen `deleted` can use the id."""

    job_id: str
    uid: str
    type: Literal["expire"] = "expire"


@dataclass(frozen=True, slots=True)
class NodeOrder:
    verb: NodeVerb
    pool: str
    node: str
    request_id: str | None
    type: Literal["node_order"] = "node_order"


# Dependencies, between rescheduler partitions.


@dataclass(frozen=True, slots=True)
class Watch:
    """The job waits for the parent: directly, or through others if this is a probe."""

    parent_id: str
    job_id: str
    uid: str
    is_probe: bool = False
    type: Literal["watch"] = "watch"


@dataclass(frozen=True, slots=True)
class Unwatch:
    watch: Watch
    type: Literal["unwatch"] = "unwatch"


@dataclass(frozen=True, slots=True)
class Watched:
    """How the parent ended. A null state says that there is no such job."""

    uid: str
    parent_id: str
    state: FinalState | None
    reason: str
    type: Literal["watched"] = "watched"


@dataclass(frozen=True, slots=True)
class Inquiry:
    """Goes to admission and to the scheduler in turn. Each adds its findings and sends it back."""

    explanation: Explanation
    request_id: str | None
    pool: str | None
    """The scheduler that has yet to be asked."""
    type: Literal["inquiry"] = "inquiry"


# Definitions, which deduper partition 0 owns. A null definition is a deletion.

AnyDefinition = Annotated[Definition, Field(discriminator="type")]


@dataclass(frozen=True, slots=True)
class Define:
    kind: Kind
    name: str
    definition: AnyDefinition | None
    request_id: str | None
    type: Literal["define"] = "define"


@dataclass(frozen=True, slots=True)
class Defined:
    kind: Kind
    name: str
    definition: AnyDefinition | None
    revision: int
    type: Literal["defined"] = "defined"


@dataclass(frozen=True, slots=True)
class Retire:
    """Asks an admission partition to give up queues that are being deleted, or that change their
    root cohort. It serves them no more until the next `Defined`."""

    queues: list[str]
    type: Literal["retire"] = "retire"


@dataclass(frozen=True, slots=True)
class RetireAnswer:
    """The queues were given up, unless they have jobs."""

    jobs: int
    type: Literal["retire_answer"] = "retire_answer"


# Quota, counted in slots: one for each live attempt.


@dataclass(frozen=True, slots=True)
class Request:
    """Opens a new epoch of a job's claim. Always answered: by `Grant`, `Evict` or `Refuse`."""

    job_id: str
    uid: str
    epoch: int
    queue: str
    priority: int
    arrival: int
    needs: Needs
    least: int
    most: int
    left: int
    """The indexes that are not done. With more of them than slots, a job uses its slots again."""
    preemptible: bool
    shunned: tuple[Flavors, ...] = ()
    """No node of these could hold the job."""
    type: Literal["request"] = "request"


@dataclass(frozen=True, slots=True)
class Release:
    """The job now holds at most `keep` slots and can use at most `most`. 0 ends the claim."""

    uid: str
    epoch: int
    keep: int
    most: int
    left: int
    grants: int
    """Echoes the latest answer. If there have been more since, `keep` is out of date."""
    type: Literal["release"] = "release"


@dataclass(frozen=True, slots=True)
class Wait:
    """Why a job gets nowhere."""

    reason: str
    message: str


@dataclass(frozen=True, slots=True)
class Grant:
    """Sets the number of slots. If there are none, `wait` says why."""

    uid: str
    epoch: int
    slots: int
    wait: Wait | None = None
    flavors: Flavors = ()
    """They change only while the job has no slots."""
    grants: int = 0
    """Counts the times that the slots were raised."""
    type: Literal["grant"] = "grant"


@dataclass(frozen=True, slots=True)
class Evict:
    """Lowers the number of slots. They stay charged until a `Release` confirms it."""

    uid: str
    epoch: int
    slots: int
    preempt_to: int | None
    """Attempts beyond this number are stopped. The other surplus is left to end by itself."""
    cause: str
    flavors: Flavors = ()
    grants: int = 0
    type: Literal["evict"] = "evict"


@dataclass(frozen=True, slots=True)
class Refuse:
    """The queue is full, and keeps no record of the job."""

    uid: str
    epoch: int
    cause: str
    type: Literal["refuse"] = "refuse"


@dataclass(frozen=True, slots=True)
class Outline:
    """A pool's open nodes, up to a second late: each kind, without a name, and its count."""

    pool: str
    nodes: list[tuple[Node, int]] | None
    """Null if there are too many kinds to tell."""
    type: Literal["outline"] = "outline"


# Attempts.

StopState = Literal["stopped", "preempted"]

Span = tuple[int, int, int]
"""The first index, the last index, and the number of their attempts."""


@dataclass(frozen=True, slots=True)
class Work:
    """What a scheduler must know of a job. Sent with its first `Run`, kept until `Forget`."""

    job_id: str
    posting: int
    """Counts the times that the job was made known to a scheduler. `Parked` echoes it."""
    pool: str
    arrival: int
    preemptible: bool
    needs: Needs
    launch: str
    fence_ms: int | None = None
    runtime_ms: int | None = None
    is_wide: bool = False
    """Whether the end of one attempt may be followed by the start of another index."""
    flavors: Flavors = ()


@dataclass(frozen=True, slots=True)
class Run:
    """Asks for attempts, and sets the queue and the priority of all that the job has asked for."""

    uid: str
    queue: str
    priority: int
    spans: list[Span]
    work: Work | None = None
    avoid: dict[int, str] = field(default_factory=dict)
    """For a retried index, the node that it would rather not have again."""
    type: Literal["run"] = "run"


@dataclass(frozen=True, slots=True)
class Lookout:
    """The job has gone on to other flavors, and wants a `Parked` once nodes could hold this work.
    It is forgotten under its `key`."""

    key: str
    work: Work
    wait: Wait
    type: Literal["lookout"] = "lookout"


def lookout_key(uid: str, posting: int) -> str:
    return f"{uid}~{posting}"


def uid_of_lookout(key: str) -> str:
    """A plain uid is returned as it is."""
    return key.partition("~")[0]


@dataclass(frozen=True, slots=True)
class Stop:
    """Each of these attempts is answered by a `Withdrawn` or an `Ended`."""

    uid: str
    indexes: list[int]
    state: StopState
    cause: str
    type: Literal["stop"] = "stop"


@dataclass(frozen=True, slots=True)
class Recall:
    """Withdraws the attempts that have no lease yet, and leaves the others."""

    uid: str
    type: Literal["recall"] = "recall"


@dataclass(frozen=True, slots=True)
class Proceed:
    """The job has asked for all that follows from this many ends that were paused."""

    uid: str
    pauses: int
    type: Literal["proceed"] = "proceed"


@dataclass(frozen=True, slots=True)
class Forget:
    uid: str
    type: Literal["forget"] = "forget"


@dataclass(frozen=True, slots=True)
class Started:
    uid: str
    index: int
    number: int
    node: str
    at_ms: int
    type: Literal["started"] = "started"


@dataclass(frozen=True, slots=True)
class Ended:
    uid: str
    index: int
    number: int
    node: str
    state: EndState
    exit_code: int | None
    message: str
    started_at_ms: int | None
    """Set exactly if a `Started` came before."""
    at_ms: int
    not_before_ms: int | None = None
    """Of a lost attempt: its replacement is a follow-up, and is due no sooner."""
    is_paused: bool = False
    """Its room is kept until a `Proceed`."""
    type: Literal["ended"] = "ended"


@dataclass(frozen=True, slots=True)
class Gone:
    """A lost attempt is now known to be dead, so its replacement need not wait."""

    uid: str
    index: int
    number: int
    type: Literal["gone"] = "gone"


@dataclass(frozen=True, slots=True)
class Withdrawn:
    """These attempts never had a lease, so it is as if they had not been asked for."""

    uid: str
    spans: list[Span]
    type: Literal["withdrawn"] = "withdrawn"


@dataclass(frozen=True, slots=True)
class Parked:
    """Even empty nodes could not hold the job, so it gives up its quota. A null `wait` says
    that they now could."""

    uid: str
    posting: int
    wait: Wait | None
    type: Literal["parked"] = "parked"


Message = (
    Submission
    | Order
    | Create
    | Repeated
    | Expire
    | NodeOrder
    | Watch
    | Unwatch
    | Watched
    | Inquiry
    | Define
    | Defined
    | Retire
    | RetireAnswer
    | Request
    | Release
    | Grant
    | Evict
    | Refuse
    | Outline
    | Run
    | Lookout
    | Stop
    | Recall
    | Proceed
    | Forget
    | Started
    | Ended
    | Gone
    | Withdrawn
    | Parked
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Envelope:
    """One record of an inbox."""

    version: Literal[1] = 1
    sender: str
    """A service and its partition, such as `rescheduler/2`."""
    seq: int
    """Counts the envelopes from this sender to this inbox partition, from 1."""
    messages: list[Annotated[Message, Field(discriminator="type")]]
