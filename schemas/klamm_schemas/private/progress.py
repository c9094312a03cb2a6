"""What the rescheduler stores in `job-progress`, and the view reads.

    <uid>/plan        JobSpec, written once
    <uid>/spec        SubmittedJob, written once and never held in memory
    <uid>/job         JobRecord
    <uid>/chunk/<n>   Chunk: which of 4,096 indexes are done
    <uid>/index/<n>   IndexRecord
    <uid>/gate/<n>    GateRecord: which indexes of a chunk its dependencies let start
    <uid>/result/<n>  ResultRecord: the job's nth, written once and never held in memory
    ~watch/...        WatchRecord

An index below `next_index` that is to run, is not done and has no record is on its first
attempt, so an index that simply succeeds never gets a record of its own. In a job with gates,
those say which indexes have begun, and `next_index` only bounds its chunks.
"""

from collections.abc import Iterator, Mapping
from typing import Literal

from msgspec import Struct, field

from klamm_schemas.codec import decode, own_version
from klamm_schemas.index_sets import Interval, intervals_of
from klamm_schemas.private.messages import BUDGET_SPENT, Evict, Wait, Watch
from klamm_schemas.private.spec import Flavors, JobSpec, Needs
from klamm_schemas.selection import Selection
from klamm_schemas.status import AttemptUsage, FinalState, JobState

CHUNK_SIZE = 4096
WATCH_KEY = "~watch/"

Phase = Literal["ready", "live", "stopping", "backing_off", "outgrown"]
"""An index that is outgrown ran out of memory, and waits until its job asks for more."""


class Outcome(Struct, frozen=True):
    state: FinalState
    reason: str
    message: str


class StuckAttempt(Struct, frozen=True):
    """It has a node, and has not started there."""

    index: int
    node: str
    cause: str


class Claim(Struct, kw_only=True, gc=False, omit_defaults=True):
    """The job's side of its record in `assigned-queues`."""

    queue: str
    root: str
    priority: int
    most: int
    least: int = 1
    """Of a job with `min_parallelism`."""
    slots: int = 0
    grants: int = 0
    flavors: Flavors = ()
    excluded: tuple[Flavors, ...] = field(default=(), name="shunned")
    answered: bool = False
    eviction: Evict | None = None
    """Set until the release that confirms the eviction is sent."""
    kept: int = 0
    """During an eviction, the slots that have not been released."""
    preempt_at_ms: int | None = None
    """When its attempts will have had their `min_runtime`."""
    wait: Wait | None = None

    @property
    def is_out_of_budget(self) -> bool:
        return self.wait is not None and self.wait.reason == BUDGET_SPENT


class SchedulerRequest(Struct, kw_only=True, gc=False, omit_defaults=True):
    """Which scheduler knows the job, and what it was last told."""

    pool: str
    number: int
    queue: str
    priority: int
    least: int = 1
    flavors: Flavors = ()
    needs: Needs | None = None
    """If the flavors add to those of the spec."""
    unschedulable: Wait | None = field(default=None, name="parked")
    """Why no node of the pool could hold the job."""
    is_withdrawn: bool = field(default=False, name="is_recalled")
    """Whether the scheduler was told to withdraw the attempts that have no node."""


class IndexRecord(Struct, kw_only=True, gc=False):
    """An index that is not done, and not simply on its first attempt."""

    version: Literal[1] = 1
    phase: Phase = "live"
    number: int = 1
    """Of its live attempt, or else of its next."""
    failures: int = 0
    losses: int = 0
    follow_up_id: str | None = None
    due_at_ms: int = 0
    fenced_until_ms: int = 0
    """Until then its lost attempt may still be running."""
    node: str | None = None
    """Where its last attempt failed or was lost."""
    failed_on: tuple[str, ...] = ()
    """The last few nodes on which it failed, or that could not run it. The latest is last."""
    delays_ms: tuple[int, ...] = ()
    """The last two."""
    retried_at_ms: tuple[int, ...] = ()
    """Those of its last retries that count toward `attempts` within an `interval`."""


class JobRecord(Struct, kw_only=True, gc=False, omit_defaults=True):
    version: Literal[1] = own_version()
    job_id: str
    uid: str
    queue: str
    priority: int
    parallelism: int
    arrival: int
    """Orders jobs by age: about the microsecond of acceptance, and never the same twice."""
    created_at_ms: int
    user: str | None = None
    finished_at_ms: int | None = None
    seq: int = 0

    state: JobState = "queued"
    reason: str = ""
    message: str = ""
    suspended: bool = False
    moved_from: str | None = None
    """The queue that it goes back to if its new one is full."""
    outcome: Outcome | None = None
    """Decided, though attempts may still be stopping."""
    deleting: bool = False
    expired: bool = False

    awaiting: tuple[str, ...] = ()
    """The ids of the dependencies that have not ended."""
    dependencies_met: int = 0
    """Of those that are not `when: index`."""
    unmet: tuple[str, ...] = ()
    """The dependencies that did not come true, or had not when it finished. The first release
    leaves it empty."""
    not_before_ms: int | None = None
    """Null once it has passed."""

    next_index: int = 0
    running: int = 0
    succeeded: int = 0
    failed: int = 0
    failed_index_count: int = 0
    failed_by_dependency: int = 0
    """Those of the failed indexes that never began, since a parent's index did not succeed."""
    goal_counts: tuple[int, ...] = ()

    active_ms: int | None = None
    """Time used of the deadline, up to `active_since_ms`. Null until the first admission."""
    active_since_ms: int | None = None

    epoch: int = 0
    claim: Claim | None = None
    request_count: int = field(default=0, name="postings")
    request: SchedulerRequest | None = field(default=None, name="posting")
    node_watches: tuple[SchedulerRequest, ...] = field(default=(), name="lookouts")
    """Earlier requests, under flavors whose nodes could not hold the job."""

    is_under_way: bool = False
    """Of a job with `min_parallelism`: it has started, and has had live attempts ever since."""
    is_requeued: bool = False
    """Under `on_preemption: requeue`: an attempt was preempted, and the others have yet to stop."""
    awaited_class: str | None = None
    """The priority class, until it has given the job its priority."""
    stuck: StuckAttempt | None = None
    """The latest to be heard of."""
    last_started_at_ms: int = 0
    run_times_ms: tuple[int, ...] = ()
    """Of its last few attempts that ran to their own end."""
    preempted: str | None = None
    gang_history: IndexRecord | None = None
    """A gang's failures and delays, which its indexes share."""
    is_gang_broken: bool = False
    """A member has ended without success, so the others' ends cost nothing."""

    rerun_of: str | None = None
    """The uid of the job whose failed indexes it runs again."""
    usage: AttemptUsage | None = None
    """Of the attempts that have ended: the sum of their CPU time, and the highest peak."""
    memory_milli: int | None = None
    """What an attempt asks for, once `memory_after_oom` has raised it."""
    timeout_ms: int | None = None
    """Its queue's `max_timeout`, if it had no timeout or a longer one."""
    result_count: int = 0
    result_bytes: int = 0


class Chunk(Struct, frozen=True, kw_only=True):
    """Two bitmaps in hexadecimal. The lowest bit is the chunk's first index."""

    version: Literal[1] = 1
    succeeded: str
    failed: str


class GateRecord(Struct, frozen=True, kw_only=True):
    """Bitmaps as in a `Chunk`, kept until the job has finished."""

    version: Literal[1] = 1
    met: tuple[str, ...]
    """What has succeeded of each parent with `when: index`."""
    begun: str


class SubmittedJob(Struct, frozen=True, kw_only=True):
    """The job as its user wrote it, in JSON."""

    version: Literal[1] = 1
    job: str


class ResultRecord(Struct, frozen=True, kw_only=True):
    """Written in the step in which its index succeeds. Only a gang's index can succeed twice, and
    then the later record counts."""

    version: Literal[1] = 1
    index: int
    text: str | None


class WatchRecord(Struct, frozen=True, kw_only=True):
    """It has either found its parent, or waits for a job with that id until it expires."""

    version: Literal[1] = 1
    watch: Watch
    parent_uid: str | None = None
    expires_at_ms: int | None = None


class StoredJob(Struct):
    """All the records of one job."""

    record: JobRecord
    spec: JobSpec
    chunks: dict[int, Chunk] = field(default_factory=dict)
    indexes: dict[int, IndexRecord] = field(default_factory=dict)
    gates: dict[int, GateRecord] = field(default_factory=dict)

    @classmethod
    def read(cls, parts: Mapping[str, bytes]) -> "StoredJob":
        """`parts` holds the records by what follows `<uid>/` in their keys."""
        job = cls(decode(JobRecord, parts["job"]), decode(JobSpec, parts["plan"]))
        for part, value in parts.items():
            kind, _, number = part.partition("/")
            if kind == "chunk":
                job.chunks[int(number)] = decode(Chunk, value)
            elif kind == "index":
                job.indexes[int(number)] = decode(IndexRecord, value)
            elif kind == "gate":
                job.gates[int(number)] = decode(GateRecord, value)
        return job

    def done(self, how: Literal["succeeded", "failed"]) -> Iterator[Interval]:
        for number in sorted(self.chunks):
            yield from intervals_of(int(getattr(self.chunks[number], how), 16), number * CHUNK_SIZE)

    def live_attempts(self) -> Iterator[tuple[int, int]]:
        """The index and number of each attempt that was asked for and has not ended."""
        if self.record.finished_at_ms is not None:
            return
        for index in self.begun_and_not_done():
            record = self.indexes.get(index)
            if record is None or record.phase in ("live", "stopping"):
                yield index, record.number if record else 1

    def begun_and_not_done(self) -> Iterator[int]:
        for number, bits in self._begun():
            if chunk := self.chunks.get(number):
                bits &= ~(int(chunk.succeeded, 16) | int(chunk.failed, 16))
            for low, high in intervals_of(bits, number * CHUNK_SIZE):
                yield from range(low, high + 1)

    def _begun(self) -> list[tuple[int, int]]:
        """The number and the bitmap of each chunk."""
        if self.spec.index_parents:
            return [(number, int(gate.begun, 16)) for number, gate in sorted(self.gates.items())]
        reached, selection = self.record.next_index, selection_of(self.spec)
        return [(number, selected_in(number, reached, selection)) for number in chunks_of(reached)]


def chunks_of(indexes: int) -> range:
    """The numbers of the chunks that hold so many indexes."""
    return range((indexes + CHUNK_SIZE - 1) // CHUNK_SIZE)


def selected_in(chunk: int, below: int, selection: Selection | None) -> int:
    """The bitmap of a chunk's indexes that are to run, as far as they are below a bound."""
    first = chunk * CHUNK_SIZE
    bits = (1 << min(CHUNK_SIZE, below - first)) - 1
    return bits & selection.window(first, CHUNK_SIZE) if selection else bits


def selection_of(spec: JobSpec) -> Selection | None:
    return Selection.parse(spec.selected[1], spec.completions) if spec.selected else None
