"""A queue within one pool: what it has there, and its jobs that wait."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction

from sortedcontainers import SortedList

from klamm.model.definitions import Definitions
from klamm.scheduler.jobs import Occupant, PostedJob, Rank
from klamm_schemas.durations import to_ms
from klamm_schemas.private.leases import AttemptId
from klamm_schemas.private.messages import Wait
from klamm_schemas.private.spec import Flavors, Needs
from klamm_schemas.quantities import to_milli
from klamm_schemas.queue import Queue


@dataclass(slots=True, eq=False)
class Shape:
    """What is known of one `Needs`. It holds for every queue, so nothing else may be kept here."""

    needs: Needs
    obstacle: Wait | None
    jobs: dict[str, PostedJob] = field(default_factory=dict)
    """Those that wait, and those that are parked."""


LineKind = tuple[Shape, int | None]
"""The shape and the longest runtime."""


@dataclass(slots=True, eq=False)
class Line:
    """A queue's waiting jobs of one shape and timeout. If its head cannot start, none can."""

    tenant: "Tenant"
    shape: Shape
    kind: LineKind
    ranks: SortedList[Rank] = field(default_factory=SortedList)
    rests_until_ms: int = 0
    """After a search for victims that found none, if it was long or the pool is large."""

    @property
    def head(self) -> PostedJob:
        return self.shape.jobs[self.ranks[0][-1]]


class Tenant:
    def __init__(self, name: str, definitions: Definitions) -> None:
        self.name = name
        self.lines: dict[LineKind, Line] = {}
        self.occupants: dict[int, dict[AttemptId, Occupant]] = {}
        """Without those that are leaving. By priority, and then in the order of their leases."""
        self.attempts = 0
        """Those occupants, and the attempts that have a promise of room."""
        self.used: Counter[str] = Counter()
        self._by_flavors: dict[Flavors, Counter[str]] = defaultdict(Counter)
        self.define(definitions)

    def define(self, definitions: Definitions) -> None:
        """A job may arrive before its queue's definition does."""
        queue = definitions.queues.get(self.name) or Queue(name=self.name)
        self.root = definitions.root_of(queue)
        self.weight, self.exact_weight = queue.weight, Fraction(str(queue.weight))
        self.policy = policy = queue.preemption
        self.preempts = policy.for_fair_share or (
            (policy.within_queue, policy.reclaim_within_cohort) != ("never", "never")
        )
        self.min_runtime_ms = to_ms(queue.min_runtime)
        self._nominal = {key: to_milli(quota.nominal) for key, quota in queue.quotas().items()}

    @property
    def reclaims(self) -> bool:
        """Whether a job waits that would preempt any borrower of its cohort."""
        return self.policy.reclaim_within_cohort == "any" and any(
            self.would_borrow(line.head) is False for line in self.lines.values()
        )

    def seeks_victims(self, now_ms: int) -> bool:
        return self.preempts and any(line.rests_until_ms <= now_ms for line in self.lines.values())

    def charge(self, job: PostedJob, attempts: int) -> None:
        self.attempts += attempts
        on_flavors = self._by_flavors[job.work.flavors]
        for name, amount in job.work.needs.resources_milli:
            self.used[name] += amount * attempts
            on_flavors[name] += amount * attempts

    def admit(self, job: PostedJob, occupant: Occupant) -> None:
        self.occupants.setdefault(job.demand.priority, {})[occupant.attempt] = occupant
        self.charge(job, 1)

    def dismiss(self, job: PostedJob, occupant: Occupant) -> None:
        peers = self.occupants[job.demand.priority]
        del peers[occupant.attempt]
        if not peers:
            del self.occupants[job.demand.priority]
        self.charge(job, -1)

    def share(self, total: Mapping[str, int]) -> float:
        """Its largest fraction of any resource."""
        return max((used / total[n] for n, used in self.used.items() if total[n] > 0), default=0)

    def level(self, total: Mapping[str, int]) -> float:
        """Sharing is fair when the queues that want more are level."""
        return self.share(total) / self.weight if self.weight else float("inf")

    def exact_level(self, total: Mapping[str, int]) -> Fraction | float:
        """Preemption turns on equal levels, which rounding would tell apart."""
        shares = (Fraction(used, total[n]) for n, used in self.used.items() if total[n] > 0)
        share = max(shares, default=Fraction(0))
        return share / self.exact_weight if self.weight else float("inf")

    def would_borrow(self, job: PostedJob) -> bool | None:
        """As `is_beyond_nominal`, once the job's next attempts are placed."""
        self.charge(job, job.members)
        is_beyond = self.is_beyond_nominal(job)
        self.charge(job, -job.members)
        return is_beyond

    def limits(self, job: PostedJob) -> bool:
        return self.is_beyond_nominal(job) is not None

    def is_beyond_nominal(self, job: PostedJob) -> bool | None:
        """In any resource of the job's. None if the queue has a quota of none of them."""
        beyond = [
            sum(used[name] for on, used in self._by_flavors.items() if flavor in ("", *on))
            > nominal
            for name, _ in job.work.needs.resources_milli
            for flavor in ("", *job.work.flavors)
            if (nominal := self._nominal.get((flavor, name))) is not None
        ]
        return any(beyond) if beyond else None
