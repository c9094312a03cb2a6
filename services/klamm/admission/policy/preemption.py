"""Whose slots a job may have when there are none free, and the fewest of them that will do.

Preemption follows Kueue's classic algorithm, slot by slot, under the rules of
`klamm.model.preemption`. Where no policy allows it, a job can still have slots that others would
only use for further indexes: those yield as their attempts end, and no work is lost.
"""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, takewhile
from typing import NamedTuple

from klamm.admission.state.accounts import Account, QuotaUsage
from klamm.admission.state.flavors import Shape
from klamm.admission.state.queues import QueueConfig
from klamm.admission.state.ranks import rank, seniority
from klamm.model import preemption as rules
from klamm.model.quota import Charge
from klamm.model.what_if import WhatIf
from klamm_schemas.private.records import QuotaJob
from klamm_schemas.private.spec import Amounts


class Victim(NamedTuple):
    job: QuotaJob
    config: QueueConfig
    slots: int
    is_promise: bool = False
    """The slots are only promised to the job, and cost it nothing to lose."""
    bars_borrowing: bool = False
    """It may be taken only by a job that ends up within its nominal quota."""
    is_lender: bool = False
    """Its attempts wait for nodes, so it can lend these slots even within its nominal quota."""
    indexes: tuple[int, ...] = ()
    """Of the attempts whose nodes are needed."""

    @property
    def smallest_part(self) -> int:
        """A job whose attempts must start together loses all of these slots or none."""
        return self.slots if self.job.least > 1 else 1


class Eviction(NamedTuple):
    victims: list[Victim]
    height: int
    """How far up the tree the job then borrows from."""
    may_borrow: bool


def take(victim: Victim, slots: int, usage: QuotaUsage, what_if: WhatIf) -> None:
    """A negative number puts them back."""
    what_if.add(usage.add, victim.config.account, victim.config.charge(victim.job), -slots)


@dataclass
class VictimSearch:
    """For one job that wants `slots` more, each at `charge`."""

    job: QuotaJob
    config: QueueConfig
    charge: Charge
    slots: int
    usage: QuotaUsage
    now_ms: int

    def __post_init__(self) -> None:
        account, usage = self.config.account, self.usage
        self._tree = self.config.tree
        self._policy = self.config.definition.preemption
        self._short: Charge = tuple(
            (key, amount)
            for key, amount in self.charge
            if usage.available(account, key) < amount * self.slots
        )
        """The part of the charge of which too little is available."""
        self._short_keys = {key for key, _ in self._short}
        self._lineage = list(account.lineage())
        covering = usage.covering(account, self.charge, self.slots)
        self._is_owed = covering is not None
        """Whether its queue, or a cohort above it, has the quota, and has only lent it out."""
        self._above_covering = list(covering.lineage())[1:] if covering else []

    def may_preempt(self) -> bool:
        """Whether to look for victims at all."""
        if not Shape.of(self.job).may_preempt:
            return False
        if rules.can_preempt_while_borrowing(self._policy):
            return True
        account = self.config.account
        for key, amount in self._short:
            covering = self.usage.covering(account, ((key, amount),), self.slots)
            if amount * self.slots > account.total[key] and not (covering and covering.parent):
                return False
        return True

    def preempt(self, proved: Sequence[Victim] = ()) -> Eviction | None:
        """`proved` are the victims that the scheduler has named. They go first, and all go."""
        candidates, borrowing_tried = self._preemptible()
        for may_borrow in borrowing_tried:
            if eviction := self._fewest(candidates(), may_borrow=may_borrow, proved=proved):
                return eviction
        return None

    def permitted(self, eviction: Eviction) -> Iterator[Victim]:
        """All that the job could preempt on the terms of this eviction, the cheapest first."""
        candidates, _ = self._preemptible()
        for victim in candidates():
            if not (victim.is_promise or (eviction.may_borrow and victim.bars_borrowing)):
                yield victim

    def short_milli(self) -> Amounts:
        account = self.config.account
        return tuple(
            (key[1], amount * self.slots - self.usage.available(account, key))
            for key, amount in self._short
        )

    def borrowed_milli(self, other: QueueConfig) -> Amounts:
        """What another queue borrows of that which the job is short of."""
        used, total = self.usage.used[other.account], other.account.total
        return tuple((key[1], used[key] - total[key]) for key, _ in self._short)

    def borrow(self, only_from: Container[str] | None = None) -> Eviction | None:
        """From jobs that hold quota and wait for nodes, the last in rank first."""
        pending: dict[str, int] = {}
        lenders = []
        for queue in self._tree.short_of_nodes.values():
            for of_pool in queue.waiting_for_nodes.values():
                pending |= of_pool
                lenders += [queue.jobs[uid] for uid in of_pool if uid in queue.jobs]
        if only_from is not None:
            lenders = [job for job in lenders if job.uid in only_from]
        lenders.sort(key=rank, reverse=True)
        found = self._victims(lenders, lambda job: min(pending[job.uid], self._staying(job)))
        return self._fewest((each._replace(is_lender=True) for each in found), may_borrow=True)

    def _preemptible(self) -> tuple[Callable[[], Iterator[Victim]], list[bool]]:
        """The candidates, and in which order to try with borrowing and without."""
        account, policy = self.config.account, self._policy
        used = self.usage.used[account]
        is_own_full = any(used[key] >= account.total[key] for key in self._short_keys)
        never_borrows = not rules.can_preempt_while_borrowing(policy)
        # Most heads in a full tree must borrow, and are spared a look at every other queue.
        must_borrow = not self._is_owed and (is_own_full or policy.within_queue == "never")
        may_reclaim = policy.reclaim_within_cohort != "never"
        may_reclaim = may_reclaim and not (never_borrows and must_borrow)

        has_debtors = may_reclaim and any(self._of_borrowers(are_debtors=True))
        has_others = may_reclaim and any(self._of_borrowers(are_debtors=False))
        if not (has_debtors or has_others) or (never_borrows and is_own_full):
            borrowing_tried = [True]
        elif never_borrows and not has_debtors:
            borrowing_tried = [False, True]
        else:
            borrowing_tried = [True, False]

        def candidates() -> Iterator[Victim]:
            yield from self._promises()
            if has_debtors:
                yield from self._of_borrowers(are_debtors=True)
            if has_others:
                yield from self._of_borrowers(are_debtors=False)
            yield from self._of_own_queue()

        return candidates, borrowing_tried

    def ask_to_yield(self) -> Eviction | None:
        jobs: Iterable[QuotaJob] = self._tree.renewing.values()
        if self.job.slots and not self._is_owed:
            jobs = (job for job in jobs if job.queue == self.job.queue)
        spare = self._victims(sorted(jobs, key=rank, reverse=True), self._slots_to_yield)
        return self._fewest(chain(self._promises(), spare), may_borrow=True)

    def hurry(self, proved: Sequence[Victim] = ()) -> Eviction | None:
        """For a job that has its promise: preempt slots that were left to yield in their time."""
        leaving = sorted(self._tree.leaving.values(), key=seniority)
        with WhatIf() as what_if:
            for stopping in self._victims(leaving, lambda job: job.slots - job.not_preempted):
                take(stopping, stopping.slots, self.usage, what_if)
            if not self.may_preempt():
                return None
            takeable = filter(self._may_take, leaving)
            found = self._victims(takeable, lambda job: job.not_preempted - job.staying)
            slow = [self._with_condition(victim) for victim in found]
            for may_borrow in (True, False):
                if eviction := self._fewest(slow, may_borrow=may_borrow, proved=proved):
                    return eviction
        return None

    # The fewest that will do.

    def _fewest(
        self, candidates: Iterable[Victim], *, may_borrow: bool, proved: Sequence[Victim] = ()
    ) -> Eviction | None:
        """Take slots in order until the job fits, then put back all that it can do without."""
        with WhatIf() as what_if:
            if not all(self._take_whole(victim, may_borrow, what_if) for victim in proved):
                return None
            gone = {victim.job.uid: victim.slots for victim in proved}
            taken: list[Victim] = []
            for victim in candidates:
                if victim.job.uid in gone and not victim.is_promise:
                    victim = victim._replace(slots=victim.slots - gone[victim.job.uid])
                if self._fits(may_borrow):
                    break
                if may_borrow and victim.bars_borrowing:
                    continue
                if slots := self._take_until_it_fits(victim, may_borrow, what_if):
                    taken.append(victim._replace(slots=slots))
            if not self._fits(may_borrow):
                return None

            needed: list[Victim] = []
            for victim in reversed(taken):
                if slots := self._put_back_while_it_fits(victim, may_borrow, what_if):
                    needed.append(victim._replace(slots=slots))
            height = self.usage.borrowing_height(self.config.account, self.charge, self.slots)
        return Eviction([*proved, *needed], height, may_borrow)

    def _take_whole(self, victim: Victim, may_borrow: bool, what_if: WhatIf) -> bool:
        """Returns whether the rules still allow that."""
        if not self._may_take(victim.job):
            return False
        if may_borrow and self._with_condition(victim).bars_borrowing:
            return False
        for _ in range(0, victim.slots, victim.smallest_part):
            if not self._is_exposed(victim.config):
                return False
            take(victim, victim.smallest_part, self.usage, what_if)
        return True

    def _take_until_it_fits(self, victim: Victim, may_borrow: bool, what_if: WhatIf) -> int:
        """Returns how many of the victim's slots it has taken."""
        taken, part = 0, victim.smallest_part
        while taken < victim.slots and (victim.is_lender or self._is_exposed(victim.config)):
            take(victim, part, self.usage, what_if)
            taken += part
            if self._fits(may_borrow):
                break
        return taken

    def _put_back_while_it_fits(self, victim: Victim, may_borrow: bool, what_if: WhatIf) -> int:
        """Returns how many of the victim's slots stay taken."""
        taken, part = victim.slots, victim.smallest_part
        while taken:
            take(victim, -part, self.usage, what_if)
            if not self._fits(may_borrow):
                take(victim, part, self.usage, what_if)
                break
            taken -= part
        return taken

    def _fits(self, may_borrow: bool) -> bool:
        account = self.config.account
        if self.usage.room(account, self.charge) < self.slots:
            return False
        return may_borrow or self.usage.nominal_room(account, self.charge) >= self.slots

    # The candidates, in the order in which they are taken.

    def _of_borrowers(self, *, are_debtors: bool) -> Iterator[Victim]:
        """Of the queues that have borrowed what the job is owed, or of the others that borrow."""
        queues, cohorts = self._tree.queues, self._lineage[1:]
        if all((cohort in self._above_covering) != are_debtors for cohort in cohorts):
            return iter(())

        def is_wanted(name: str) -> bool:
            config = queues[name].config
            if config is None or config is self.config or not self._is_exposed(config):
                return False
            return self._is_debtor(config) == are_debtors

        highest = self._highest_victim_priority(is_same_queue=False)
        holders = self._tree.borrowing_holders.in_order(is_wanted, highest)
        return self._takeable(queues[name].jobs[uid] for name, uid in holders)

    def _of_own_queue(self) -> Iterator[Victim]:
        queue = self._tree.queues[self.job.queue]
        highest = self._highest_victim_priority(is_same_queue=True)
        holders = takewhile(lambda holder: holder.priority <= highest, queue.holders)
        return self._takeable(queue.jobs[holder.uid] for holder in holders)

    def _victims(
        self, jobs: Iterable[QuotaJob], slots_of: Callable[[QuotaJob], int]
    ) -> Iterator[Victim]:
        for job in jobs:
            config = self._tree.config_of(job)
            has_what_is_short = any(key in self._short_keys for key, _ in config.charge(job))
            if job is not self.job and has_what_is_short and (slots := slots_of(job)) > 0:
                yield Victim(job, config, slots)

    def _promises(self) -> Iterator[Victim]:
        """Only by rank, which is one order for the whole tree, so none is taken back and forth."""
        own = rank(self.job)
        promised = self._tree.promised.values()
        outranked = [job for job in promised if own.outranks_by_more_than_age(rank(job))]
        outranked.sort(key=rank, reverse=True)
        victims = self._victims(outranked, lambda job: job.promised)
        return (victim._replace(is_promise=True) for victim in victims)

    def _takeable(self, holders: Iterable[QuotaJob]) -> Iterator[Victim]:
        victims = self._victims(filter(self._may_take, holders), self._staying)
        return map(self._with_condition, victims)

    # What the rules allow.

    def _rule(self, *, is_same_queue: bool) -> rules.Rule:
        return rules.rule_for_quota(
            self._policy, is_same_queue=is_same_queue, is_growing=self.job.slots > 0
        )

    def _highest_victim_priority(self, *, is_same_queue: bool) -> float:
        rule = self._rule(is_same_queue=is_same_queue)
        return rules.highest_victim_priority(rule, self.job.priority)

    def _may_take(self, victim: QuotaJob) -> bool:
        rule = self._rule(is_same_queue=victim.queue == self.job.queue)
        if not (victim.preemptible and rules.allows(rule, self.job, victim)):
            return False
        min_runtime_ms = self._tree.config_of(victim).route.min_runtime_ms
        since_ms = victim.admitted_at_ms
        until_ms = rules.protected_until_ms(since_ms, min_runtime_ms, self.now_ms)
        if until_ms is None and victim.grants == 1 and victim.left <= victim.slots:
            until_ms = rules.nearly_done_until_ms(since_ms, victim.expected_ms, self.now_ms)
        if until_ms:
            self._tree.wake_by(until_ms)
            return False
        return True

    def _with_condition(self, victim: Victim) -> Victim:
        is_unconditional = (
            victim.config is self.config
            or self._is_debtor(victim.config)
            or rules.allows_while_borrowing(self._policy, self.job, victim.job)
        )
        return victim._replace(bars_borrowing=not is_unconditional)

    def _staying(self, job: QuotaJob) -> int:
        """Without the slots that an open proposal counts on."""
        return job.staying - self._tree.proposals.earmarked[job.uid]

    def _slots_to_yield(self, other: QuotaJob) -> int:
        job, staying = self.job, self._staying(other)
        if other.priority < job.priority or self._is_debtor(self._tree.config_of(other)):
            return staying
        if other.priority > job.priority or rank(job).is_growing:
            return 0
        if other.queue == job.queue and other.arrival > job.arrival:
            return staying
        if job.slots:
            return 0
        return staying - max(other.least, other.floor if other.queue == job.queue else 0)

    def _is_debtor(self, other: QueueConfig) -> bool:
        """Whether the job has room within a part of the tree that the other queue is outside."""
        shared = next(account for account in other.account.lineage() if account in self._lineage)
        return shared in self._above_covering

    def _is_exposed(self, other: QueueConfig) -> bool:
        """Another queue is, if it borrows, as does each cohort up to the one that they share."""
        account: Account | None = other.account
        while account and account not in self._lineage:
            if not self.usage.borrows(account, self._short):
                return False
            account = account.parent
        return True
