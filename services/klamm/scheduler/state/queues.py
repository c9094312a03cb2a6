"""A queue within one pool: what it has there, and its jobs that wait."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from sortedcontainers import SortedList

from klamm.model import preemption
from klamm.model.definitions import Definitions
from klamm.model.quota import Charge, NominalQuota, QuotaKey, slots_within_nominal
from klamm.model.shares import ShareAccount, dominant_share
from klamm.scheduler.state.jobs import NO_NODES, Job, Placement, Rank
from klamm.scheduler.state.past_use import NO_PAST, Past
from klamm_schemas.durations import to_ms
from klamm_schemas.private.leases import AttemptId
from klamm_schemas.private.messages import Wait
from klamm_schemas.private.spec import Amounts, Flavors, Needs


@dataclass(slots=True, eq=False)
class Shape:
    """What is known of one `Needs`. It holds for every queue, so nothing else may be kept here."""

    needs: Needs
    unschedulable: Wait | None
    """Why no node could hold it, even if the node were empty."""
    jobs: dict[str, Job] = field(default_factory=dict)
    """Those that wait for room, and those that are unschedulable."""
    too_late: frozenset[str] = NO_NODES
    """The names of the nodes that are drained before its attempts are sure to be over."""


class LineKind(NamedTuple):
    shape: Shape
    runtime_ms: int | None
    run_time_class: int | None
    avoided: frozenset[str] = NO_NODES


@dataclass(slots=True, eq=False)
class Line:
    """A queue's waiting jobs that are alike in shape, timeout, expected run time, and the nodes
    that they keep off."""

    queue: "PoolQueue"
    kind: LineKind
    ranks: SortedList[Rank] = field(default_factory=SortedList)
    next_search_ms: int = 0
    """No search for victims is made before then, since the last was costly and found none."""
    served_at_ms: int = 0

    @property
    def shape(self) -> Shape:
        return self.kind.shape

    @property
    def head(self) -> Job:
        return self.kind.shape.jobs[self.ranks[0].uid]

    @classmethod
    def of_one(cls, job: Job, queue: "PoolQueue") -> "Line":
        """For asking what a job would get that stands in no line."""
        kind = LineKind(
            Shape(job.needs, None, {job.uid: job}), job.work.runtime_ms, None, job.avoided
        )
        return cls(queue, kind, SortedList([job.rank]))


class PoolQueue(ShareAccount):
    def __init__(self, name: str, definitions: Definitions) -> None:
        super().__init__(name)
        self.lines: dict[LineKind, Line] = {}
        self.placements: dict[int, dict[AttemptId, Placement]] = {}
        """Without those that are leaving. By priority, and then in the order of their leases."""
        self.used: Counter[str] = Counter()
        """By those placements, and by the attempts that have a promise of room."""
        self.past = NO_PAST
        self._attempts: dict[tuple[Amounts, Flavors], int] = {}
        self.define(definitions)

    def define(self, definitions: Definitions) -> None:
        queue = self.definition = definitions.queue_or_default(self.name)
        self.root = definitions.root_of(queue)
        self.is_strict = queue.strategy == "strict_fifo"
        self.policy = queue.preemption
        self.can_preempt = preemption.can_preempt(queue.preemption)
        self.min_runtime_ms = to_ms(queue.min_runtime)
        self._nominal = NominalQuota(queue)
        self._quota_used: Counter[QuotaKey] = Counter()
        for (resources_milli, flavors), attempts in self._attempts.items():
            self._use_quota(resources_milli, flavors, attempts)

    # What it has.

    @property
    def is_idle(self) -> bool:
        return not (self._attempts or self.lines)

    @property
    def lowest_priority(self) -> float:
        """Of its placements."""
        return min(self.placements, default=math.inf)

    def add_placement(self, job: Job, placement: Placement) -> None:
        self.placements.setdefault(job.priority, {})[placement.attempt] = placement
        self.charge(job, 1)

    def remove_placement(self, job: Job, placement: Placement) -> None:
        peers = self.placements[job.priority]
        del peers[placement.attempt]
        if not peers:
            del self.placements[job.priority]
        self.charge(job, -1)

    def charge(self, job: Job, attempts: int) -> None:
        resources_milli, flavors = job.work.needs.resources_milli, job.work.flavors
        for name, amount in resources_milli:
            self.used[name] += amount * attempts
        if self.counted is not self.used:
            self._recount(name for name, _ in resources_milli)
        if total := self._attempts.pop((resources_milli, flavors), 0) + attempts:
            self._attempts[resources_milli, flavors] = total
        if self._nominal.amounts:
            self._use_quota(resources_milli, flavors, attempts)

    def _use_quota(self, resources_milli: Amounts, flavors: Flavors, attempts: int) -> None:
        for key, amount in self._nominal.charge(resources_milli, flavors):
            self._quota_used[key] += amount * attempts

    # Its share of the pool.

    def count_past(self, past: Past) -> None:
        """Call this once it has its place in the tree. Its cohorts count that past already."""
        self.past = past
        # Most queues have neither, and are spared a second count.
        if past is NO_PAST and not self.cohorts:
            self.counted = self.used
        else:
            self.counted = Counter(past.milli)
            self._recount(self.used)

    def _recount(self, names: Iterable[str]) -> None:
        for name in names:
            change = self.past.with_present(name, self.used[name]) - self.counted[name]
            for account in self.lineage:
                account.counted[name] += change

    def weighted_share_after_least_loss(
        self, branch: ShareAccount, total: Mapping[str, int]
    ) -> float:
        """The highest that its own, or a cohort's above it, could be with one attempt fewer."""
        if not branch.weight:
            return math.inf
        highest = 0.0
        for resources_milli, _ in self._attempts:
            left = dict(branch.counted)
            for name, amount in resources_milli:
                left[name] += self.past.with_present(name, self.used[name] - amount)
                left[name] -= self.counted[name]
            highest = max(highest, dominant_share(left, total))
        return highest / branch.weight

    # Its nominal quota, as far as its attempts in this pool use it.

    @property
    def has_quota(self) -> bool:
        return bool(self._nominal.amounts)

    def has_quota_for(self, job: Job) -> bool:
        """Whether it has a quota of anything that the job takes."""
        return bool(self._charge_of(job))

    def borrows(self, job: Job, more_attempts: int = 0) -> bool:
        """Whether it is beyond its nominal quota of anything that the job takes."""
        room = slots_within_nominal(self._charge_of(job), self._nominal.amounts, self._quota_used)
        return room < more_attempts

    def is_within_nominal(self, job: Job, more_attempts: int = 0) -> bool:
        return self.has_quota_for(job) and not self.borrows(job, more_attempts)

    def _charge_of(self, job: Job) -> Charge:
        return self._nominal.charge(job.work.needs.resources_milli, job.work.flavors)

    # Its jobs that wait.

    @property
    def waits_to_reclaim(self) -> bool:
        """Whether a job waits that would preempt any borrower of its cohort."""
        if self.policy.reclaim_within_cohort != "any":
            return False
        heads = (line.head for line in self.lines.values())
        return any(self.is_within_nominal(job, job.members) for job in heads)

    def seeks_victims(self, now_ms: int) -> bool:
        if not self.can_preempt:
            return False
        return any(line.next_search_ms <= now_ms for line in self.lines.values())
