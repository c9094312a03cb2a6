"""One cycle over a tree, as in Kueue.

It takes the head of every queue and serves them in order: the least borrowing first, then by
priority and age. Decisions are yielded one at a time. The caller carries out each before it asks
for the next, and goes on to the end of the cycle.
"""

from collections.abc import Iterator
from typing import NamedTuple

from klamm.admission.policy import reservations
from klamm.admission.policy.nomination import (
    Mode,
    Nomination,
    nominate,
    nominate_hurry,
    nominate_move,
)
from klamm.admission.policy.order import QueueOrder
from klamm.admission.policy.preemption import take
from klamm.admission.state.flavors import Shape
from klamm.admission.state.queues import QueueConfig, QuotaTree
from klamm.admission.state.ranks import rank
from klamm.admission.state.waiting_index import FEW_QUEUES
from klamm.model.quota import Charge
from klamm.model.what_if import WhatIf
from klamm_schemas.private.records import QuotaJob


class Admit(NamedTuple):
    """Grant the slots, or take them from the victims and promise them, or first ask for a proof."""

    job: QuotaJob
    nomination: Nomination


class KeepPromise(NamedTuple):
    """Grant this many of the slots that the job was promised."""

    job: QuotaJob
    slots: int


Decision = Admit | KeepPromise


def keep_promises(tree: QuotaTree, now_ms: int) -> Iterator[Decision]:
    """Before the cycles: serve the jobs whose victims have released their slots."""
    for job in sorted(tree.promised.values(), key=rank):
        config = tree.config_of(job)
        charge, least = config.charge(job), job.smallest_grant
        slots = min(job.promised, tree.free_slots(job, config.account, charge))
        if slots >= least:
            yield KeepPromise(job, slots)
            continue
        may_hurry = job.promised and not job.slots and tree.yielding
        if may_hurry and (nomination := nominate_hurry(job, config, now_ms)):
            yield Admit(job, nomination)


def move_to_room(tree: QuotaTree, now_ms: int) -> Iterator[Admit]:
    """Before the cycles: look for other flavors for the jobs that have found no node at all."""
    for queue in tree.short_of_nodes.values():
        config = queue.config
        if config is None or not (config.is_open and config.definition.flavors):
            continue
        for pending in list(queue.waiting_for_nodes.values()):
            for uid, attempts in list(pending.items()):
                job = queue.jobs.get(uid)
                if job is None or not 0 < job.slots == job.staying <= attempts:
                    continue
                if nomination := nominate_move(job, config, now_ms):
                    yield Admit(job, nomination)


class _Entry(NamedTuple):
    job: QuotaJob
    nomination: Nomination
    order: QueueOrder
    barred: frozenset[str]


class Cycle:
    def __init__(self, tree: QuotaTree, orders: list[QueueOrder], now_ms: int) -> None:
        self._tree = tree
        self._now_ms = now_ms
        self._entries: list[_Entry] = []
        for order in orders:
            for job, barred in order.turns():
                nomination = nominate(job, order.config, now_ms, barred)
                self._entries.append(_Entry(job, nomination, order, barred))
        self._entries.sort(key=lambda entry: (entry.nomination.height, rank(entry.job)))
        self._changed_queues: set[str] = set()
        self._has_held_back = False
        self.has_moved = False
        """Whether another cycle could come out differently."""
        self.has_passed_over = False
        """Whether a job has had to wait that could start later."""

    @property
    def queues_with_heads(self) -> list[QueueOrder]:
        return list(dict.fromkeys(entry.order for entry in self._entries))

    def decisions(self) -> Iterator[Decision]:
        with WhatIf() as held_back:
            for entry in self._entries:
                job, nomination, order, _ = entry
                if job.evicted_to is not None:
                    continue
                if nomination.mode <= Mode.WAITS_FOR_YIELD:
                    yield from self._admit(entry)
                    continue
                if nomination.mode == Mode.LACKS_VICTIMS:
                    self._hold_back(nomination, order.config, held_back)
                self._pass_over(job, nomination, order)

    def _admit(self, entry: _Entry) -> Iterator[Admit]:
        job, order = entry.job, entry.order
        is_current = not (self._changed_queues or self._has_held_back)
        nomination = entry.nomination if is_current else self._what_is_left(entry)
        if nomination is None:
            return
        yield Admit(job, nomination)
        self.has_moved = True
        self._changed_queues.add(job.queue)
        self._changed_queues.update(victim.job.queue for victim in nomination.victims)
        order.add_line(Shape.of(job))

    def _what_is_left(self, entry: _Entry) -> Nomination | None:
        """None if what went before has taken its place. It is nominated anew in the next cycle."""
        job, nomination, order, barred = entry
        slots = self._slots_left(job, nomination)
        if slots and not (nomination.question and slots < nomination.slots):
            return nomination._replace(slots=slots)
        if nomination.mode != Mode.PREEMPTS or len(self._entries) <= FEW_QUEUES:
            return None
        # All heads choose the same victims, so each cycle over all of them would serve just one.
        anew = nominate(job, order.config, self._now_ms, barred)
        return anew if (anew.mode, anew.height) == (nomination.mode, nomination.height) else None

    def _slots_left(self, job: QuotaJob, nomination: Nomination) -> int:
        """What the job can still have from the same victims, after the decisions before it."""
        if any(victim.job.queue in self._changed_queues for victim in nomination.victims):
            return 0
        tree = self._tree
        config = tree.config_of(job)
        account, charge = config.account, nomination.choice.charge
        with WhatIf() as what_if:
            for victim in nomination.victims:
                take(victim, victim.slots, tree.planned, what_if)
            room = tree.planned.room(account, charge)
        if nomination.mode == Mode.FITS:
            room = min(room, tree.free_slots(job, account, charge))
            room = reservations.spare(job, config, charge, nomination.height, room, self._now_ms)
        return min(nomination.slots, room) if room >= job.smallest_grant else 0

    def _hold_back(self, nomination: Nomination, config: QueueConfig, held_back: WhatIf) -> None:
        """For this cycle, keep others from borrowing what the queue might not get back."""
        if config.definition.preemption.reclaim_within_cohort == "any":
            return
        charge = self._to_hold_back(nomination, config)
        held_back.add(self._tree.planned.add, config.account, charge, 1)
        self._has_held_back = True

    def _to_hold_back(self, nomination: Nomination, config: QueueConfig) -> Charge:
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

    def _pass_over(self, job: QuotaJob, nomination: Nomination, order: QueueOrder) -> None:
        """Its line is set aside, unless it is to block those behind it."""
        shape, config = Shape.of(job), order.config
        blocks = config.is_strict and not job.slots and config.flavors.usable(shape)
        if not blocks:
            order.queue.inadmissible.add(shape)
            self.has_moved = True
        if nomination.mode != Mode.NEVER and not job.slots:
            self.has_passed_over = True
            order.shortest_first()
