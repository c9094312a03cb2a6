"""One cycle over a tree, as in Kueue.

It takes the head of every queue and serves them in order: the least borrowing first, then by
priority and age. Decisions are yielded one at a time. The caller carries out each before it asks
for the next, and goes on to the end of the cycle.
"""

from collections.abc import Iterator
from typing import NamedTuple

from klamm.admission.policy.nomination import Mode, Nomination, nominate
from klamm.admission.policy.order import QueueOrder
from klamm.admission.policy.preemption import Victim, VictimSearch, take
from klamm.admission.state.flavors import Shape
from klamm.admission.state.queues import QueueConfig, QuotaTree
from klamm.admission.state.ranks import rank
from klamm.model.quota import Charge
from klamm.model.what_if import WhatIf
from klamm_schemas.private.records import QuotaJob


class Admit(NamedTuple):
    """Grant the slots, or take them from the victims and promise them."""

    job: QuotaJob
    nomination: Nomination


class KeepPromise(NamedTuple):
    """Grant this many of the slots that the job was promised."""

    job: QuotaJob
    slots: int


class Hurry(NamedTuple):
    """Preempt attempts that were left to end by themselves, since the job may have their slots."""

    job: QuotaJob
    victims: list[Victim]


Decision = Admit | KeepPromise | Hurry


def keep_promises(tree: QuotaTree, now_ms: int) -> Iterator[Decision]:
    """Before the cycles: serve the jobs whose victims have released their slots."""
    for job in sorted(tree.promised.values(), key=rank):
        config = tree.config_of(job)
        charge, least = config.charge(job), job.smallest_grant
        slots = min(job.promised, tree.actual.room(config.account, charge))
        if slots >= least:
            yield KeepPromise(job, slots)
        elif job.promised and not job.slots and tree.yielding:
            eviction = VictimSearch(job, config, charge, least, tree.actual, now_ms).hurry()
            if eviction and eviction.victims:
                yield Hurry(job, eviction.victims)


class _Entry(NamedTuple):
    job: QuotaJob
    nomination: Nomination
    order: QueueOrder


class Cycle:
    def __init__(self, tree: QuotaTree, orders: list[QueueOrder], now_ms: int) -> None:
        self._tree = tree
        self._entries: list[_Entry] = []
        for order in orders:
            if job := order.next_job():
                self._entries.append(_Entry(job, nominate(job, order.config, now_ms), order))
        self._entries.sort(key=lambda entry: (entry.nomination.height, rank(entry.job)))
        self._changed_queues: set[str] = set()
        self._has_reserved = False
        self.has_moved = False
        """Whether another cycle could come out differently."""

    @property
    def queues_with_heads(self) -> list[QueueOrder]:
        return [entry.order for entry in self._entries]

    def decisions(self) -> Iterator[Decision]:
        with WhatIf() as reservations:
            for job, nomination, order in self._entries:
                if job.evicted_to is not None:
                    continue
                if nomination.mode <= Mode.WAITS_FOR_YIELD:
                    yield from self._admit(job, nomination, order)
                    continue
                if nomination.mode == Mode.LACKS_VICTIMS:
                    self._reserve(nomination, order.config, reservations)
                self._pass_over(job, order)

    def _admit(self, job: QuotaJob, nomination: Nomination, order: QueueOrder) -> Iterator[Admit]:
        if self._changed_queues or self._has_reserved:
            slots = self._slots_left(job, nomination)
            if not slots:
                # What went before has taken its place. It is nominated anew in the next cycle.
                return
            nomination = nomination._replace(slots=slots)
        yield Admit(job, nomination)
        self.has_moved = True
        self._changed_queues.add(job.queue)
        self._changed_queues.update(victim.job.queue for victim in nomination.victims)
        order.add_line(Shape.of(job))

    def _slots_left(self, job: QuotaJob, nomination: Nomination) -> int:
        """What the job can still have from the same victims, after the decisions before it."""
        if any(victim.job.queue in self._changed_queues for victim in nomination.victims):
            return 0
        tree = self._tree
        account, charge = tree.config_of(job).account, nomination.choice.charge
        with WhatIf() as what_if:
            for victim in nomination.victims:
                take(victim, victim.slots, tree.planned, what_if)
            room = tree.planned.room(account, charge)
        if nomination.mode == Mode.FITS:
            room = min(room, tree.actual.room(account, charge))
        return min(nomination.slots, room) if room >= job.smallest_grant else 0

    def _reserve(self, nomination: Nomination, config: QueueConfig, reservations: WhatIf) -> None:
        """For this cycle, keep others from borrowing what the queue might not get back."""
        if config.definition.preemption.reclaim_within_cohort == "any":
            return
        charge = self._reservable(nomination, config)
        reservations.add(self._tree.planned.add, config.account, charge, 1)
        self._has_reserved = True

    def _reservable(self, nomination: Nomination, config: QueueConfig) -> Charge:
        account = config.account
        parts = []
        for key, amount in nomination.choice.charge:
            wanted = amount * nomination.slots
            borrowable = account.borrowing_limit.get(key) if nomination.height else 0
            if borrowable is not None:
                used = self._tree.planned.used[account][key]
                wanted = min(wanted, account.total[key] + borrowable - used)
            parts.append((key, max(0, wanted)))
        return tuple(parts)

    def _pass_over(self, job: QuotaJob, order: QueueOrder) -> None:
        """Its line is set aside, unless it is to block those behind it."""
        shape, config = Shape.of(job), order.config
        blocks = config.is_strict and not job.slots and config.flavors.usable(shape)
        if not blocks:
            order.queue.inadmissible.add(shape)
            self.has_moved = True
