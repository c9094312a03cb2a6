"""A job and its attempts, in the scheduler's memory."""

from dataclasses import dataclass, field

from klamm_schemas.private.leases import AttemptId
from klamm_schemas.private.messages import Work
from klamm_schemas.private.records import Demand, Placement

NodeKey = tuple[str, str]
"""The executor's name and the node's."""
Rank = tuple[int, int, str]


@dataclass(slots=True, eq=False)
class PostedJob:
    uid: str
    work: Work
    demand: Demand
    leased: dict[int, "Occupant"] = field(default_factory=dict)
    """By index."""
    promised: int = 0
    """Of its attempts that wait for a node, those for which room is being cleared."""
    waiting_since_ms: int = 0
    """When it last had no attempt that waited for a node."""

    @property
    def rank(self) -> Rank:
        return -self.demand.priority, self.work.arrival, self.uid

    @property
    def pending(self) -> int:
        return sum(last - first + 1 for first, last, _ in self.demand.spans)

    @property
    def members(self) -> int:
        """How many of its attempts are placed at once."""
        return self.work.needs.gang or 1


@dataclass(slots=True, eq=False)
class Occupant:
    """An attempt that takes room on a node."""

    attempt: AttemptId
    placement: Placement
    node: NodeKey
    job: PostedJob | None
    """None for a stray."""

    @property
    def is_leaving(self) -> bool:
        return self.job is None or self.placement.stop_as is not None

    @property
    def since_ms(self) -> int:
        return max(self.placement.leased_at_ms, self.placement.started_at_ms or 0)

    @property
    def until_ms(self) -> float:
        """When it is sure to be gone."""
        if self.job is None or self.is_leaving:
            return 0
        runtime_ms = self.job.work.runtime_ms
        return float("inf") if runtime_ms is None else self.since_ms + runtime_ms
