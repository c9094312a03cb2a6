"""A job, and its attempts that are on nodes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from klamm.compression import compress, decompress
from klamm.model.backfill import Length, arrival_ms
from klamm.model.run_times import expected_end_ms
from klamm.runtime.interning import interned
from klamm_schemas.codec import decode
from klamm_schemas.private.leases import AttemptId
from klamm_schemas.private.messages import Work
from klamm_schemas.private.records import Demand, PlacementRecord
from klamm_schemas.private.spec import Needs

if TYPE_CHECKING:
    from klamm.scheduler.state.queues import Line, Shape

NO_NODES: frozenset[str] = frozenset()
NO_ENTRIES: dict[Any, Any] = {}
"""Stands in for each job's own empty dictionaries. Replace it, and never add to it."""

_LONGEST_PROGRAM = 100
_SHORT_LAUNCH = 200


class _Command(Struct):
    """The part of a `Launch` that names its program."""

    command: str | list[str] | None = None
    image: str | None = None


class NodeKey(NamedTuple):
    """Names a node within its pool."""

    executor: str
    name: str


class Rank(Struct, frozen=True, order=True, gc=False):
    """Sorts the jobs of one queue: the highest priority first, and then the oldest."""

    negated_priority: int
    arrival: int
    uid: str


class Job:
    """A pool may have a million that wait, so each holds only what sets it apart."""

    __slots__ = (
        "_id_and_launch",
        "_program",
        "arrival",
        "avoided",
        "demand",
        "leased_at_ms",
        "line",
        "placements",
        "run_times_ms",
        "shape",
        "short_runs_ms",
        "standbys",
        "uid",
        "work",
    )

    def __init__(self, uid: str, work: Work, demand: Demand, leased_at_ms: int = 0) -> None:
        self.uid = uid
        self.arrival = work.arrival
        self._id_and_launch: Sequence[str] | bytes = work.job_id, work.launch
        common = replace(work, job_id="", arrival=0, launch="")
        self.work = common if work.rows else interned(common)
        """Without those three, so that the jobs of one kind share it."""
        self.demand = demand
        self.placements: dict[int, Placement] = NO_ENTRIES
        self.standbys: dict[int, Placement] = NO_ENTRIES
        """Both go by index."""
        self.short_runs_ms: tuple[int, ...] = ()
        """Of its last attempts, back to the first that was not short or did not succeed."""
        self.leased_at_ms = leased_at_ms
        """When it last got a node, if it has."""
        self.run_times_ms: tuple[int, ...] = ()
        """Of its last attempts. A sweep that has asked for all at once sends no new prediction."""
        self.avoided = NO_NODES
        """The names of the nodes that all its waiting attempts keep off: they have failed there, or
        would not be over before a drain."""
        self.shape: Shape | None = None
        """Its pool sets this while it waits for room or is unschedulable."""
        self.line: Line | None = None
        self._program: str | None = None

    @property
    def job_id(self) -> str:
        return self._decompressed()[0]

    @property
    def launch(self) -> str:
        return self._decompressed()[1]

    def compress(self) -> None:
        """Its id and its launch are not needed while it only waits."""
        if len(self.launch) > _SHORT_LAUNCH:
            self._id_and_launch = compress(f"{self.job_id}\n{self.launch}".encode())

    def _decompressed(self) -> Sequence[str]:
        if isinstance(self._id_and_launch, bytes):
            self._id_and_launch = decompress(self._id_and_launch).decode().split("\n", 1)
        return self._id_and_launch

    @property
    def program(self) -> str:
        """The first word of its command, and its image."""
        if self._program is None:
            launch = decode(_Command, self.launch or "{}")
            command = launch.command or []
            words = command.split() if isinstance(command, str) else command
            # Not a variable that is set before it, whose value is none of other users' business.
            first = next((word for word in words if "=" not in word), None)
            parts = [part[:_LONGEST_PROGRAM] for part in (first, launch.image) if part]
            self._program = " in ".join(parts) or "a command"
        return self._program

    @property
    def needs(self) -> Needs:
        return self.work.needs

    @property
    def priority(self) -> int:
        return self.demand.priority

    @property
    def waiting_since_ms(self) -> int:
        """When it arrived, or last got a node."""
        return self.leased_at_ms or arrival_ms(self.arrival)

    @property
    def has_had_a_node(self) -> bool:
        return self.waiting_since_ms != arrival_ms(self.arrival)

    @property
    def length(self) -> Length:
        demand, work = self.demand, self.work
        return Length(demand.queue, work.needs, demand.expected_ms, work.runtime_ms)

    @property
    def rank(self) -> Rank:
        return Rank(-self.demand.priority, self.arrival, self.uid)

    @property
    def pending(self) -> int:
        """How many of its attempts wait for a node."""
        return sum(last - first + 1 for first, last, _ in self.demand.spans)

    @property
    def members(self) -> int:
        """How many of its attempts are placed at once."""
        return self.work.needs.members

    def set_least(self, least: int) -> None:
        """It is part of its needs, so the job must not be waiting in a pool meanwhile."""
        self.demand.least = least
        self.work = replace(self.work, needs=replace(self.work.needs, least=least))


@dataclass(slots=True, eq=False)
class Placement:
    """An attempt that takes room on a node, or that stands by there."""

    attempt: AttemptId
    record: PlacementRecord
    node: NodeKey
    job: Job | None
    """None for a stray, which is an attempt that exists although it has no lease."""
    key: str
    """Of its record."""

    @property
    def is_leaving(self) -> bool:
        """Whether it has been told to stop."""
        return self.job is None or self.record.stop_as is not None

    @property
    def since_ms(self) -> int:
        return max(self.record.leased_at_ms, self.record.started_at_ms or 0)

    def by_own_clock(self, ended_at_ms: int) -> int:
        """Turns the time of its end by its node's clock into one by the scheduler's."""
        leased_at_ms = self.record.leased_at_ms
        # An attempt that seems to have started before its lease shows how far behind that clock is.
        behind_ms = max(0, leased_at_ms - (self.record.started_at_ms or ended_at_ms))
        return max(ended_at_ms + behind_ms, leased_at_ms)

    def expected_end_ms(self, now_ms: int) -> int:
        job = self.job
        if job is None or self.record.stop_as is not None:
            return now_ms
        return expected_end_ms(self.since_ms, job.demand.expected_ms, job.work.runtime_ms, now_ms)

    def is_due_by(self, at_ms: float, now_ms: int) -> bool:
        """Whether it should be gone by then. A guess from its age alone does not count."""
        job = self.job
        if job is None or self.record.stop_as is not None:
            return True
        lengths_ms = (job.demand.expected_ms, job.work.runtime_ms)
        return any(each and now_ms <= self.since_ms + each <= at_ms for each in lengths_ms)
