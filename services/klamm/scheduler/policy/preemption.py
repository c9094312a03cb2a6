"""Finds attempts whose room a waiting job may have, and proves that it would then fit.

`klamm.model.preemption` says who may preempt whom. For fair share there is one more condition: the
victim's branch must end up no lower than the preemptor's, which it was above before. So it can
never preempt back.
"""

import heapq
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from itertools import chain
from typing import NamedTuple

from klamm.model import preemption as rules
from klamm.model.numbers import earliest
from klamm.model.privacy import name_job
from klamm.model.shares import ShareAccount, branches
from klamm.model.what_if import WhatIf
from klamm.scheduler.policy import topology
from klamm.scheduler.policy.shares import ShareSnapshot
from klamm.scheduler.policy.trial import Trial
from klamm.scheduler.policy.victims import (
    Cost,
    Victim,
    cost_of,
    largest_first,
    nearly_done_until_ms,
    victim_of,
)
from klamm.scheduler.state.jobs import Job, Placement
from klamm.scheduler.state.nodes import Node
from klamm.scheduler.state.pool import Pool
from klamm.scheduler.state.queues import Line, PoolQueue

_PREEMPTIONS_COMPARED = 16


class Preemption(NamedTuple):
    members: Counter[Node]
    """How many of the job's attempts go to each node."""
    victims: list[Victim]

    @property
    def cost(self) -> Cost:
        return cost_of(self.victims)


class VictimSearch:
    """For the job at the head of one line."""

    def __init__(self, line: Line, pool: Pool, shares: ShareSnapshot, now_ms: int) -> None:
        self._line = line
        self._job = job = line.head
        self._own = line.queue
        self._pool = pool
        self._shares = shares
        self._now_ms = now_ms
        self._would_borrow = line.queue.borrows(job, job.members)
        self._stays_within_nominal = line.queue.is_within_nominal(job, job.members)
        self._highest_victim: dict[PoolQueue, float] = {}
        """The queues that may have victims, each with the highest priority that those may have."""
        self._above_share: set[PoolQueue] = set()
        """Those of them that may lose attempts for fair share."""
        self._share_before: dict[ShareAccount, Fraction | float] = {}
        """Of the branches of those that have candidates on the nodes that were tried."""
        self.nodes_tried = 0
        self.wake_at_ms: int | None = None
        """When the first attempt that was spared for now may be preempted."""

    def best(self) -> Preemption | None:
        with WhatIf() as what_if:
            what_if.add(self._own.charge, self._job, self._job.members)
            self._find_exposed_queues()
            if not self._highest_victim:
                return None
            found = [self._cheapest_among(groups) for groups in self._groups_by_level()]
        # A gang spreads over a wider domain to have fewer victims, but not to waste less work.
        return min(
            filter(None, found),
            key=lambda each: (each.cost.highest_priority, each.cost.attempts),
            default=None,
        )

    def cause(self, victim: Victim) -> str:
        queue = self._own.name
        job = name_job(self._job.job_id, self._own.definition, victim.job.demand.queue)
        if self._outranks(victim.job):
            return f"{job} of queue {queue}, of priority {self._job.priority}, needed its node"
        return f"{job} needed its node, for the fair share of queue {queue}"

    # Where to look.

    def _find_exposed_queues(self) -> None:
        own, policy, priority = self._own, self._own.policy, self._job.priority
        exposed = self._highest_victim
        rule = rules.rule_for_nodes(policy, is_same_queue=True)
        highest = rules.highest_victim_priority(rule, priority)
        if own.lowest_priority <= highest:
            exposed[own] = highest

        if policy.for_fair_share:
            highest = rules.highest_victim_priority(rules.FAIR_SHARE_RULE, priority)
            # Victims of its own would lower its queue's share, and so make more of the others fair.
            richer = self._shares.above(own) if own in exposed else self._shares.able_to_give(own)
            for queue in richer:
                if queue is not own and queue.lowest_priority <= highest:
                    exposed[queue] = highest
                    self._above_share.add(queue)

        rule = rules.rule_for_nodes(
            policy, is_same_queue=False, is_reclaiming=self._stays_within_nominal
        )
        is_barred = self._would_borrow and not rules.can_preempt_while_borrowing(policy)
        if rule != "never" and not is_barred:
            highest = rules.highest_victim_priority(rule, priority)
            for queue in self._shares.of_root(own.root, highest):
                if queue is not own:
                    exposed[queue] = max(highest, exposed.get(queue, highest))

    def _groups_by_level(self) -> Sequence[Iterable[list[Node]]]:
        """Each group is tried by itself: a single node, or a domain for several attempts."""
        needs = self._job.needs
        if not needs.starts_together:
            return [self._single_nodes()]
        nodes = self._pool.nodes.that_could_hold(needs, without=self._job.avoided)
        return topology.domains_by_level(nodes, needs)

    def _single_nodes(self) -> Iterator[list[Node]]:
        needs, avoided, nodes = self._job.needs, self._job.avoided, self._pool.nodes
        seen = set()
        for placement in chain(self._pool.leaving, self._exposed_placements()):
            if placement.node in seen:
                continue
            seen.add(placement.node)
            node = nodes.by_key.get(placement.node)
            if node and node.could_hold(needs) and node.spec.name not in avoided:
                yield [node]

    def _exposed_placements(self) -> Iterator[Placement]:
        """The lowest priority first, and then the newest."""
        newest_first = [
            reversed(placements.values())
            for queue, highest in self._highest_victim.items()
            for priority, placements in queue.placements.items()
            if priority <= highest
        ]
        return heapq.merge(*newest_first, key=_seniority)

    # Whom to take there.

    def _cheapest_among(self, groups: Iterable[list[Node]]) -> Preemption | None:
        found: list[Preemption] = []
        for nodes in groups:
            self.nodes_tried += len(nodes)
            if preemption := self._cheapest_on(nodes):
                found.append(preemption)
                if not preemption.victims or len(found) == _PREEMPTIONS_COMPARED:
                    break
        return min(found, key=lambda preemption: preemption.cost, default=None)

    def _cheapest_on(self, nodes: list[Node]) -> Preemption | None:
        candidates = self._candidates(nodes)
        found = self._try(nodes, candidates)
        if found and found.cost.attempts > 1:
            # Fewer and larger victims may do instead.
            larger = self._try(nodes, largest_first(candidates, self._job.needs))
            if larger and larger.cost < found.cost:
                return larger
        return found

    def _try(self, nodes: list[Node], candidates: list[Victim]) -> Preemption | None:
        """Take victims in this order until the job fits, then spare all that it can do without."""
        with WhatIf() as what_if:
            trial = Trial(self._line, self._pool, nodes, self._above_share, what_if)
            taken = [] if trial.fits else self._take_until_it_fits(trial, candidates)
            needed = []
            for victim in reversed(taken):
                trial.put_back(victim)
                if not trial.fits:
                    trial.take(victim)
                    needed.append(victim)
            # Sparing its own queue's attempts raises its share, which can make the others unfair.
            if trial.fits and self._is_fair(needed):
                return Preemption(trial.members(), needed)
        return None

    def _take_until_it_fits(self, trial: Trial, candidates: list[Victim]) -> list[Victim]:
        taken = []
        for victim in candidates:
            if not (trial.would_gain_from(victim) and self._may_take(victim)):
                continue
            trial.take(victim)
            if not self._is_fair([victim]):
                trial.put_back(victim)
                continue
            taken.append(victim)
            if trial.fits:
                break
        return taken

    def _candidates(self, nodes: list[Node]) -> list[Victim]:
        """The lowest priority first, then the least work lost, then the latest leased."""
        victims: list[Victim] = []
        gangs: set[Job] = set()
        for placement in chain.from_iterable(node.placements.values() for node in nodes):
            job = placement.job
            if job is None or placement.is_leaving or not job.work.preemptible or job in gangs:
                continue
            queue = self._queue_of(job)
            if job.priority > self._highest_victim.get(queue, -math.inf):
                continue
            _, branch = branches(self._own, queue)
            if queue in self._above_share and branch not in self._share_before:
                self._share_before[branch] = branch.exact_weighted_share(self._pool.nodes.total)
            members = [placement]
            if job.needs.gang:
                gangs.add(job)
                members = list(job.placements.values())
            since_ms = max(member.since_ms for member in members)
            until_ms = rules.protected_until_ms(since_ms, queue.min_runtime_ms, self._now_ms)
            until_ms = until_ms or nearly_done_until_ms(job, members, self._pool, self._now_ms)
            if until_ms:
                self.wake_at_ms = earliest(self.wake_at_ms, until_ms)
            else:
                victims.append(victim_of(job, members, self._pool, self._now_ms))
        victims.reverse()
        return sorted(victims, key=lambda victim: (victim.job.priority, victim.waste))

    # What the rules allow.

    def _may_take(self, victim: Victim) -> bool:
        """Judged with the earlier victims gone."""
        queue = self._queue_of(victim.job)
        if queue is self._own:
            return True
        if queue.is_within_nominal(victim.job):
            return False
        if self._outranks(victim.job):
            return True
        _, branch = branches(self._own, queue)
        return queue in self._above_share and self._shares.may_lose(queue, branch)

    def _is_fair(self, victims: list[Victim]) -> bool:
        """Judged with these victims gone."""
        queues = {self._queue_of(v.job) for v in victims if not self._outranks(v.job)}
        total = self._pool.nodes.total
        for own, other in {branches(self._own, queue) for queue in queues}:
            own_share = own.exact_weighted_share(total)
            if (
                own_share > other.exact_weighted_share(total)
                or own_share >= self._share_before[other]
            ):
                return False
        return True

    def _outranks(self, victim: Job) -> bool:
        """Whether the job may preempt the victim, whatever their queues' shares."""
        own, queue = self._own, self._queue_of(victim)
        if queue.root != own.root:
            return False
        is_same_queue = queue is own
        rule = rules.rule_for_nodes(
            own.policy,
            is_same_queue=is_same_queue,
            is_reclaiming=self._stays_within_nominal and queue.has_quota_for(victim),
        )
        if not rules.allows(rule, self._job, victim):
            return False
        if is_same_queue or not self._would_borrow:
            return True
        return rules.allows_while_borrowing(own.policy, self._job, victim)

    def _queue_of(self, job: Job) -> PoolQueue:
        return self._pool.queues[job.demand.queue]


def _seniority(placement: Placement) -> tuple[int, int]:
    priority = placement.job.priority if placement.job else 0
    return priority, -placement.since_ms
