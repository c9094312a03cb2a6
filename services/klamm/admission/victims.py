"""Whose slots a job may have when there are none free, and the fewest of them that will do.

Preemption follows Kueue's classic algorithm, slot by slot. Where no policy allows it, a job can
still have slots that others would only use for further indexes: those yield as their attempts end,
and no work is lost.
"""

import heapq
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from klamm.admission.accounts import Account, Book, Charge
from klamm.admission.flavors import Shape
from klamm.admission.ledger import Ledger, Terms, rank, running_on, seniority, staying
from klamm_schemas.durations import to_ms
from klamm_schemas.private.records import Assignment


class Victim(NamedTuple):
    job: Assignment
    terms: Terms
    slots: int
    is_promise: bool = False
    """The slots are only promised to the job, and cost it nothing to lose."""
    bars_borrowing: bool = False
    """It may be taken only by a job that ends up within its nominal quota."""


class Plan(NamedTuple):
    victims: list[Victim]
    height: int


@dataclass
class Search:
    """For one job that wants `slots` more, each at `charge`."""

    job: Assignment
    terms: Terms
    charge: Charge
    slots: int
    book: Book
    now_ms: int

    def __post_init__(self) -> None:
        account, book = self.terms.account, self.book
        self._short = {k: n for k, n in self.charge if book.available(account, k) < n * self.slots}
        self._lineage = list(account.lineage())
        covering = book.covering(account, self.charge, self.slots)
        self._is_owner = covering is not None
        self._above_covering = list(covering.lineage())[1:] if covering else []

    def may_preempt(self) -> bool:
        """Whether to look for victims at all."""
        account = self.terms.account
        if not Shape.of(self.job).may_preempt:
            return False
        if self.terms.queue.preemption.borrow_within_cohort.policy != "never":
            return True
        for key, amount in self._short.items():
            covering = self.book.covering(account, ((key, amount),), self.slots)
            if amount * self.slots > account.total[key] and not (covering and covering.parent):
                return False
        return True

    def preempt(self) -> Plan | None:
        policy, own = self.terms.queue.preemption, self.terms.tree.ledgers[self.terms.queue.name]
        covered: list[Ledger] = []
        others: list[Ledger] = []
        is_own_full = any(
            self.book.used[self.terms.account, key] >= self.terms.account.total[key]
            for key in self._short
        )
        never_borrows = policy.borrow_within_cohort.policy == "never"
        # Most heads in a full tree must borrow, and are spared a look at every other queue.
        must_borrow = not self._is_owner and (is_own_full or policy.within_queue == "never")
        if policy.reclaim_within_cohort != "never" and not (never_borrows and must_borrow):
            for ledger in self.terms.tree.ledgers.values():
                if ledger is not own and ledger.terms and self._is_exposed(ledger.terms):
                    (covered if self._is_covered(ledger.terms) else others).append(ledger)
        has_covered, has_others = (any(self._holders(group)) for group in (covered, others))
        if not (has_covered or has_others) or (never_borrows and is_own_full):
            passes = [True]
        elif never_borrows and not has_covered:
            passes = [False, True]
        else:
            passes = [True, False]
        for may_borrow in passes:
            holders = chain(*(self._holders(group) for group in (covered, others, [own])))
            if plan := self._fewest(chain(self._promises(), holders), may_borrow=may_borrow):
                return plan
        return None

    def ask_to_yield(self) -> Plan | None:
        jobs: Iterable[Assignment] = self.terms.tree.renewing.values()
        if self.job.slots and not self._is_owner:
            jobs = (job for job in jobs if job.queue == self.job.queue)
        renewing = sorted(jobs, key=rank, reverse=True)
        spare = self._victims(renewing, lambda job: staying(job) - self._floor(job))
        return self._fewest(chain(self._promises(), spare), may_borrow=True)

    def hurry(self) -> Plan | None:
        """For a job that has its promise: preempt slots that were left to yield in their time."""
        leaving = sorted(self.terms.tree.leaving.values(), key=seniority)
        stopping = list(self._victims(leaving, lambda job: job.slots - running_on(job)))
        book_victims(self.book, stopping, -1)
        takeable = filter(self._may_take, leaving) if self.may_preempt() else ()
        found = self._victims(takeable, lambda job: running_on(job) - staying(job))
        slow = [self._with_condition(victim) for victim in found]
        plan = self._fewest(slow, may_borrow=True) or self._fewest(slow, may_borrow=False)
        book_victims(self.book, stopping, 1)
        return plan

    def _fewest(self, candidates: Iterable[Victim], *, may_borrow: bool) -> Plan | None:
        """Take slots in order until the job fits, then give back all that it can do without."""
        book, account = self.book, self.terms.account

        def fits() -> bool:
            return book.room(account, self.charge) >= self.slots and (
                may_borrow or book.own_room(account, self.charge) >= self.slots
            )

        taken: list[Victim] = []
        for victim in candidates:
            if fits():
                break
            if may_borrow and victim.bars_borrowing:
                continue
            step, count = _smallest_part(victim), 0
            while count < victim.slots and self._is_exposed(victim.terms) and not fits():
                book_victims(book, [victim._replace(slots=step)], -1)
                count += step
            taken += [victim._replace(slots=count)] if count else []
        if not fits():
            book_victims(book, taken, 1)
            return None

        needed: list[Victim] = []
        for victim in reversed(taken):
            part, count = [victim._replace(slots=_smallest_part(victim))], victim.slots
            while count:
                book_victims(book, part, 1)
                if not fits():
                    book_victims(book, part, -1)
                    needed.append(victim._replace(slots=count))
                    break
                count -= part[0].slots
        height = book.height(account, self.charge, self.slots)
        book_victims(book, needed, 1)
        return Plan(needed, height)

    def _victims(
        self, jobs: Iterable[Assignment], slots_of: Callable[[Assignment], int]
    ) -> Iterator[Victim]:
        for job in jobs:
            terms = self._terms_of(job)
            uses_short = any(key in self._short for key, _ in terms.charge(job))
            if job is not self.job and uses_short and (slots := slots_of(job)) > 0:
                yield Victim(job, terms, slots)

    def _promises(self) -> Iterator[Victim]:
        """Only by rank, which is one order for the whole tree, so none is taken back and forth."""
        own = rank(self.job)[:2]
        outranked = (job for job in self.terms.tree.promised.values() if rank(job)[:2] > own)
        victims = self._victims(sorted(outranked, key=rank, reverse=True), lambda j: j.promised)
        return (victim._replace(is_promise=True) for victim in victims)

    def _holders(self, ledgers: list[Ledger]) -> Iterator[Victim]:
        """The lowest priority first, then the latest admitted."""
        jobs = heapq.merge(*map(self._takeable, ledgers), key=seniority)
        return map(self._with_condition, self._victims(jobs, staying))

    def _with_condition(self, victim: Victim) -> Victim:
        borrowing = self.terms.queue.preemption.borrow_within_cohort
        is_free = (
            victim.terms is self.terms
            or self._is_covered(victim.terms)
            or borrowing.allows(self.job.priority, victim.job.priority)
        )
        return victim._replace(bars_borrowing=not is_free)

    def _takeable(self, ledger: Ledger) -> Iterator[Assignment]:
        policy = self.terms.queue.preemption
        is_own = ledger.terms is self.terms
        rule = policy.within_queue if is_own else policy.reclaim_within_cohort
        highest = self.job.priority - (rule == "lower_priority")
        for priority, _, _, uid in ledger.holders if rule != "never" else ():
            if priority > highest and rule != "any":
                return
            if self._may_take(ledger.jobs[uid]):
                yield ledger.jobs[uid]

    def _may_take(self, victim: Assignment) -> bool:
        job, policy, terms = self.job, self.terms.queue.preemption, self._terms_of(victim)
        rule = policy.within_queue if terms is self.terms else policy.reclaim_within_cohort
        if rule == "lower_or_newer_equal_priority":
            is_allowed = (victim.priority, -victim.arrival) < (job.priority, -job.arrival)
        else:
            is_allowed = rule == "any" or (rule != "never" and victim.priority < job.priority)
        if not (is_allowed and victim.preemptible):
            return False
        safe_until_ms = victim.admitted_at_ms + to_ms(terms.queue.min_runtime)
        if terms.queue.min_runtime and safe_until_ms > self.now_ms:
            terms.tree.wake_by(safe_until_ms)
            return False
        return True

    def _floor(self, other: Assignment) -> int:
        """The slots that another job need not yield to this one."""
        if other.priority < self.job.priority or self._is_covered(self._terms_of(other)):
            return 0
        return 1 if other.priority == self.job.priority and not self.job.slots else other.most + 1

    def _is_covered(self, other: Terms) -> bool:
        """Whether the job has room within a part of the tree that the other queue is outside."""
        shared = next(account for account in other.account.lineage() if account in self._lineage)
        return shared in self._above_covering

    def _is_exposed(self, other: Terms) -> bool:
        """Another queue is, if it borrows, as does each cohort up to the one that they share."""
        account: Account | None = other.account
        while account and account not in self._lineage:
            if not self.book.borrows(account, self._short):
                return False
            account = account.parent
        return True

    def _terms_of(self, job: Assignment) -> Terms:
        return self.terms.tree.terms_of(job)


def book_victims(book: Book, victims: Iterable[Victim], sign: int) -> None:
    for victim in victims:
        book.add(victim.terms.account, victim.terms.charge(victim.job), sign * victim.slots)


def _smallest_part(victim: Victim) -> int:
    return victim.slots if victim.job.least > 1 else 1
