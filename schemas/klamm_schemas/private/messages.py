"""What the deciding services tell each other.

Each message arrives once, and in order with the others from the same partition. One that names
an unknown uid, a stale epoch or a superseded attempt changes nothing.
"""

from typing import Literal

from msgspec import Raw, Struct, field

from klamm_schemas.codec import AnyDefinition
from klamm_schemas.commands import NodeVerb, ScheduleVerb, Verb
from klamm_schemas.explanation import Explanation
from klamm_schemas.private.leases import EndCause, NodeSpec
from klamm_schemas.private.proposals import Extra
from klamm_schemas.private.schedules import SubmittedSchedule, Timing
from klamm_schemas.private.spec import Flavors, JobSpec, Needs
from klamm_schemas.queue import Kind
from klamm_schemas.status import AttemptUsage, EndState, FinalState


class _Message(Struct, frozen=True, tag_field="type", omit_defaults=True):
    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)


# Commands: between deduper partitions, then on to the rescheduler.


class Submission(_Message, frozen=True, tag="submission"):
    """A valid submit, on its way to the deduper partition that owns the id."""

    job_id: str
    queue: str
    priority: int
    parallelism: int
    suspend: bool
    spec: JobSpec = field(name="plan")
    submitted: str = field(name="spec")
    """The job as its user wrote it, in JSON. It is kept for a rerun."""
    request_id: str | None
    user: str | None = None
    after: int = 0
    """The `arrival` of a job that this one must rank behind."""
    rerun_of: str | None = None


class Order(_Message, frozen=True, tag="order"):
    """A command for an existing job. By the time the rescheduler gets it, `uid` is set."""

    verb: Verb | Literal["update", "explain"]
    job_id: str
    uid: str | None
    request_id: str | None = None
    queue: str | None = None
    priority: int | None = None
    parallelism: int | None = None


class Create(_Message, frozen=True, tag="create"):
    uid: str
    submission: Submission


class Repeated(_Message, frozen=True, tag="repeated"):
    """A submit was dropped as a duplicate of this job."""

    uid: str
    spec_differs: bool
    request_id: str | None


class Expire(_Message, frozen=True, tag="expire"):
    """The TTL has passed. The deduper frees the id and only then orders the delete, so a
    producer that has seen `deleted` can use the id."""

    job_id: str
    uid: str


class NodeOrder(_Message, frozen=True, tag="node_order"):
    verb: NodeVerb
    pool: str
    node: str
    """Empty if `labels` choose the nodes."""
    request_id: str | None
    labels: dict[str, str] = field(default_factory=dict)
    at_ms: int | None = None
    reason: str | None = None


class Mark(_Message, frozen=True, tag="mark"):
    """The rescheduler sends it back, which tells a deduper partition how far it has got."""

    partition: int
    passed: int
    """The commands that went before it."""
    is_awaited: bool = False
    """The deduper passes on only a few at a time, so a pause would make no batch larger."""


class Behind(_Message, frozen=True, tag="behind"):
    """Commands wait in a deduper's backlog, so a job that is missing may be among them."""


# Schedules, which the deduper partition of their name owns.


class ScheduleContents(Struct, frozen=True, kw_only=True):
    submitted: SubmittedSchedule
    timing: Timing
    is_paused: bool | None
    targets: tuple[tuple[str, str | None, int], ...]
    """The queue, the namespace and the priority of its jobs."""
    timeouts_ms: tuple[tuple[str, str | None, int], ...] = ()
    """Likewise, with the timeout of those that have one."""


class ScheduleOrder(_Message, frozen=True, tag="schedule_order"):
    verb: ScheduleVerb | Literal["apply"]
    name: str
    uid: str | None
    request_id: str | None
    contents: ScheduleContents | None = None
    """Set exactly for `apply`."""


class RunJobEnded(_Message, frozen=True, tag="run_job_ended"):
    """A job that a schedule has submitted has finished, or was not accepted."""

    schedule: str
    job_id: str
    state: FinalState
    reason: str = ""


# Dependencies, between rescheduler partitions.


class Watch(_Message, frozen=True, tag="watch"):
    """The job waits for the parent: directly, or through others if this is a probe."""

    parent_id: str
    job_id: str
    uid: str
    is_probe: bool = False
    indexes: int = 0
    """With `when: index`: the job wants to hear of the parent's indexes below this."""


class Unwatch(_Message, frozen=True, tag="unwatch"):
    watch: Watch


class Watched(_Message, frozen=True, tag="watched"):
    """How the parent ended. A null state says that there is no such job."""

    uid: str
    parent_id: str
    state: FinalState | None
    reason: str


class IndexesEnded(_Message, frozen=True, tag="indexes_ended"):
    """All that have so far of one chunk of the parent, as bitmaps in hexadecimal."""

    uid: str
    parent_id: str
    chunk: int
    succeeded: str
    failed: str


class Explain(_Message, frozen=True, tag="inquiry"):
    """Goes to admission and to the scheduler in turn. Each adds its findings and sends it back."""

    explanation: Explanation
    request_id: str | None
    pool: str | None
    """The scheduler that has yet to be asked."""


# Definitions, which deduper partition 0 owns. A null definition is a deletion.


class Define(_Message, frozen=True, tag="define"):
    kind: Kind
    name: str
    definition: AnyDefinition | None
    request_id: str | None


class Defined(_Message, frozen=True, tag="defined"):
    kind: Kind
    name: str
    definition: AnyDefinition | None
    revision: int


class Retire(_Message, frozen=True, tag="retire"):
    """Asks an admission partition to give up queues that are being deleted, or that change their
    root cohort. It serves them no more until the next `Defined`."""

    queues: list[str]


class RetireAnswer(_Message, frozen=True, tag="retire_answer"):
    """The queues were given up, unless they have jobs."""

    jobs: int


# Quota, counted in slots: one for each live attempt.


class Request(_Message, frozen=True, tag="request"):
    """Opens a new epoch of a job's claim.

    It is answered by `Grant`, `Evict` or `Refuse`, unless that would only repeat `taken_grant`.
    """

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
    excluded: tuple[Flavors, ...] = field(default=(), name="shunned")
    """The flavors of which no node could hold the job."""
    expected_ms: int | None = None
    """How long an attempt is expected to run, if anything says."""
    runtime_ms: int | None = None
    """How long after its start an attempt is sure to be over."""
    was_admitted: bool = False
    """If so, it does not count toward `max_queued_jobs`."""
    has_moved: bool = False
    """It comes from another queue, and is held to `max_queued_jobs` as a new job is."""
    user: str | None = None
    is_taken: bool = False
    """The job uses `most` slots already, since its queue admitted all when it asked."""

    @property
    def taken_grant(self) -> "Grant":
        """With `is_taken`, the answer that the job has given itself."""
        return Grant(self.uid, self.epoch, self.most, grants=1)


class Release(_Message, frozen=True, tag="release"):
    """The job now holds at most `keep` slots and can use at most `most`. 0 ends the claim."""

    uid: str
    epoch: int
    keep: int
    most: int
    left: int
    grants: int
    """Echoes the latest answer. If there have been more since, `keep` is out of date."""
    expected_ms: int | None = None


BUDGET_SPENT = "BudgetSpent"
"""With this reason in its answer, a job starts no further attempt on the slots that it has."""


class Wait(Struct, frozen=True):
    """Why a job waits."""

    reason: str
    message: str


class Grant(_Message, frozen=True, tag="grant"):
    """Sets the number of slots. If there are none, `wait` says why."""

    uid: str
    epoch: int
    slots: int
    wait: Wait | None = None
    flavors: Flavors = ()
    """They change only while the job has no slots."""
    grants: int = 0
    """Counts the times that the slots were raised."""


class Evict(_Message, frozen=True, tag="evict"):
    """Lowers the number of slots. They stay charged until a `Release` confirms it."""

    uid: str
    epoch: int
    slots: int
    preempt_to: int | None
    """Attempts beyond this number are stopped. The other surplus is left to end by itself."""
    cause: str
    flavors: Flavors = ()
    grants: int = 0
    indexes: tuple[int, ...] = ()
    """Their attempts are stopped first, since the preemptor needs their nodes."""
    wait: Wait | None = None
    """Only for a budget that is spent."""


class Refuse(_Message, frozen=True, tag="refuse"):
    """The queue is full, and keeps no record of the job."""

    uid: str
    epoch: int
    cause: str


class NodeKinds(_Message, frozen=True, tag="outline"):
    """A pool's open nodes, up to a second late: each kind, without a name, and its count."""

    pool: str
    nodes: list[tuple[NodeSpec, int]] | None
    """Null if there are too many kinds to tell."""
    answers_proposals: bool = False


# Attempts.

StopState = Literal["stopped", "preempted"]

Span = tuple[int, int, int]
"""The first index, the last index, and the number of their attempts."""

FailedOn = dict[int, tuple[str, ...]]
"""For each retried index, the last few nodes on which it failed, the latest last."""

MOST_IN_FAILED_ON = 1000
"""So that no record grows with a job. Further retries only prefer another node."""


class Work(Struct, frozen=True, gc=False, omit_defaults=True):
    """What a scheduler must know of a job. Sent with its first `Run`, kept until `Forget`."""

    job_id: str
    request_number: int = field(name="posting")
    """Counts the times that the job was made known to a scheduler. `Unschedulable` echoes it."""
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
    rows: tuple[str, ...] = ()
    expected_causes: tuple[EndCause, ...] = ()
    """The job plans to fail in these ways, so they say nothing about a node."""
    user: str | None = None
    is_sweep: bool = False
    """Whether each of its many indexes runs by itself, however many others have succeeded."""


class Run(_Message, frozen=True, tag="run"):
    """Asks for attempts, and sets the queue and the priority of all that the job has asked for."""

    uid: str
    queue: str
    priority: int
    spans: list[Span]
    work: Work | None = None
    avoid: dict[int, str] = field(default_factory=dict)
    """For a retried index, the node that it would rather not have again."""
    expected_ms: int | None = None
    """How long an attempt is expected to run, if anything says."""
    failed_on: FailedOn = field(default_factory=dict)
    least: int = 1
    """How many attempts must be placed together, unless the job has a node already."""


class WatchNodes(_Message, frozen=True, tag="lookout"):
    """The job has gone on to other flavors, and wants to hear once a node could hold this work.

    The answer is an `Unschedulable` with a null `wait`. A `Forget` of the `key` ends the watch.
    """

    key: str
    work: Work
    wait: Wait


def node_watch_key(uid: str, request_number: int) -> str:
    return f"{uid}~{request_number}"


def uid_of_node_watch(key: str) -> str:
    """A plain uid is returned as it is."""
    return key.partition("~")[0]


class Stop(_Message, frozen=True, tag="stop"):
    """Each of these attempts is answered by a `Withdrawn` or an `Ended`."""

    uid: str
    indexes: list[int]
    state: StopState
    cause: str


class Withdraw(_Message, frozen=True, tag="recall"):
    """Withdraws the attempts that have no lease yet, and leaves the others."""

    uid: str


class Proceed(_Message, frozen=True, tag="proceed"):
    """The job has asked for all that follows from this many ends that were paused."""

    uid: str
    pauses: int


class Forget(_Message, frozen=True, tag="forget"):
    uid: str


class Started(_Message, frozen=True, tag="started"):
    uid: str
    index: int
    number: int
    node: str
    at_ms: int


class Ended(_Message, frozen=True, tag="ended"):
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
    is_returned: bool = False
    """It is lost because its node could not run it."""
    cause: EndCause | None = None
    usage: AttemptUsage | None = None
    result: str | None = None


class Gone(_Message, frozen=True, tag="gone"):
    """A lost attempt is now known to be dead, so its replacement need not wait."""

    uid: str
    index: int
    number: int


class Withdrawn(_Message, frozen=True, tag="withdrawn"):
    """These attempts never had a lease, so it is as if they had not been asked for."""

    uid: str
    spans: list[Span]


class Unschedulable(_Message, frozen=True, tag="parked"):
    """Even empty nodes could not hold the job, so it gives up its quota. A null `wait` says
    that they now could."""

    uid: str
    request_number: int = field(name="posting")
    wait: Wait | None


PlainMessage = (
    Submission
    | Order
    | Create
    | Repeated
    | Expire
    | NodeOrder
    | Mark
    | Behind
    | ScheduleOrder
    | RunJobEnded
    | Watch
    | Unwatch
    | Watched
    | IndexesEnded
    | Explain
    | Define
    | Defined
    | Retire
    | RetireAnswer
    | Request
    | Release
    | Grant
    | Evict
    | Refuse
    | NodeKinds
    | Run
    | WatchNodes
    | Stop
    | Withdraw
    | Proceed
    | Forget
    | Started
    | Ended
    | Gone
    | Withdrawn
    | Unschedulable
)


Message = PlainMessage | Extra


class Envelope(Struct, frozen=True, kw_only=True):
    """One record of an inbox."""

    version: Literal[1] = 1
    sender: str
    """A service and its partition, such as `rescheduler/2`."""
    seq: int
    """Counts the envelopes from this sender to this inbox partition, from 1."""
    messages: list[PlainMessage]
    extras: list[Raw] = field(default_factory=list)
    """Messages that a release which does not know them passes over. They follow the others."""
