"""Spares the cycles of a large tree the queues that they could only refuse.

Most queues that wait depend on nothing but their cohort: they have no victims of their own and no
private quota to spare. While such a queue does not change, each of its lines is sorted by rank into
a group with the lines of other queues that stand alike. If one of a group is refused, so would all
behind it be.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from sortedcontainers import SortedList

from klamm.admission.state.flavors import Shape
from klamm.admission.state.queues import QueueConfig, QuotaQueue, QuotaTree
from klamm.admission.state.ranks import Rank
from klamm.model import preemption
from klamm.model.quota import Charge, QuotaKey

FEW_QUEUES = 32
"""A smaller tree is looked at whole, exactly as Kueue does."""
_MOST_UNEXAMINED = 4


class _Entry(NamedTuple):
    head: Rank
    queue: QuotaQueue


class _QuotaPosition(NamedTuple):
    """How a request compares with its queue's own quota of one resource."""

    key: QuotaKey
    fits_when_idle: bool
    fits_now: bool
    has_any_left: bool


@dataclass(eq=False)
class _Group:
    key: Hashable
    shape: Shape
    entries: SortedList[_Entry] = field(default_factory=SortedList)


@dataclass
class _Cursor:
    group: _Group
    position: int = 0
    woken: list[QuotaQueue] = field(default_factory=list)
    """The queues that were woken last."""


class WaitingIndex:
    def __init__(self, tree: QuotaTree) -> None:
        self.tree = tree
        self.unindexed: dict[str, QuotaQueue] = {}
        """The waiting queues that every cycle looks at."""
        self._unexamined: dict[str, QuotaQueue] = {}
        """Those of them that have changed since they were last found unfit for the index."""
        self.groups: dict[Hashable, _Group] = {}
        self._by_queue: dict[str, list[tuple[_Group, _Entry]]] = {}
        self._cursors: list[_Cursor] = []

    def invalidate_changed(self) -> None:
        for name, queue in self.tree.changed.items():
            for group, entry in self._by_queue.pop(name, ()):
                group.entries.remove(entry)
                if not group.entries:
                    del self.groups[group.key]
            if queue.lines:
                self.unindexed[name] = queue
                self._unexamined[name] = queue
            else:
                self.unindexed.pop(name, None)
                self._unexamined.pop(name, None)
        self.tree.changed.clear()
        self._cursors = []

    def retry_all(self) -> None:
        """Every line is to be tried again, or one that stands for it."""
        tree = self.tree
        if len(tree.waiting) > FEW_QUEUES and len(self._unexamined) > _MOST_UNEXAMINED:
            in_flux = _queues_in_flux(tree)
            for name, queue in self._unexamined.items():
                if name not in in_flux and queue.config:
                    self._index(queue, queue.config)
            self._unexamined.clear()
        for queue in self.unindexed.values():
            queue.inadmissible.clear()
        self._cursors = [_Cursor(group) for group in self.groups.values()]

    def wake_next(self) -> Iterator[tuple[QuotaQueue, Shape]]:
        """Before each cycle: the indexed lines that now take part. The others stay inadmissible."""
        for cursor in list(self._cursors):
            entries, shape = cursor.group.entries, cursor.group.shape
            while cursor.position < len(entries):
                unserved = [queue for queue in cursor.woken if queue.name not in self.tree.changed]
                if unserved:
                    if any(shape in queue.inadmissible for queue in unserved):
                        self._cursors.remove(cursor)
                    break
                end = cursor.position + self._how_many_to_wake(
                    entries[cursor.position].queue, shape
                )
                cursor.woken = [entry.queue for entry in entries.islice(cursor.position, end)]
                cursor.position = end
                for queue in cursor.woken:
                    queue.inadmissible.discard(shape)
                    yield queue, shape

    def _how_many_to_wake(self, first: QuotaQueue, shape: Shape) -> int:
        """So many that each has had one turn, should they use up what is free."""
        config = first.config
        if config is None or config.account.parent is None:
            return 1
        room = 0
        for choice in config.flavors.choices(shape):
            room += self.tree.planned.room(config.account.parent, choice.charge)
        return max(1, min(len(self._by_queue), room // shape.slots))

    def _index(self, queue: QuotaQueue, config: QueueConfig) -> None:
        keys = self._group_keys(queue, config)
        if keys is None:
            return
        del self.unindexed[queue.name]
        queue.inadmissible.update(queue.lines)
        entries = self._by_queue[queue.name] = []
        for shape, key in keys.items():
            if key not in self.groups:
                self.groups[key] = _Group(key, shape)
            entry = _Entry(queue.lines[shape][0], queue)
            self.groups[key].entries.add(entry)
            entries.append((self.groups[key], entry))

    def _group_keys(self, queue: QuotaQueue, config: QueueConfig) -> dict[Shape, Hashable] | None:
        """The group of each line that could be served. None if the queue cannot be indexed."""
        definition, account, usage = config.definition, config.account, self.tree.planned
        if config.is_strict or preemption.can_preempt_while_borrowing(definition.preemption):
            return None
        if not config.is_open:
            return {}
        keys: dict[Shape, Hashable] = {}
        for shape, line in queue.lines.items():
            if queue.holds_back(shape):
                continue
            charges = [choice.charge for choice in config.flavors.usable(shape)]
            if _may_have_victims(queue, config, priority=-line[0].negated_priority):
                return None
            if any(usage.has_unused_private_quota(account, dict(charge)) for charge in charges):
                return None
            positions = tuple(self._positions(config, charge, shape.slots) for charge in charges)
            if any(position is not None for position in positions):
                reclaim = definition.preemption.reclaim_within_cohort
                keys[shape] = shape, account.parent, definition.pool, reclaim, positions
        return keys

    def _positions(
        self, config: QueueConfig, charge: Charge, slots: int
    ) -> tuple[_QuotaPosition, ...] | None:
        """None if the queue's borrowing limit bars the slots."""
        account, positions = config.account, []
        for key, amount in charge:
            wanted = amount * slots
            used, total = self.tree.planned.used[account][key], account.total[key]
            limit = account.borrowing_limit.get(key)
            if limit is not None and used + wanted > total + limit:
                return None
            position = _QuotaPosition(
                key,
                fits_when_idle=wanted <= total,
                fits_now=used + wanted <= total,
                has_any_left=used < total,
            )
            positions.append(position)
        return tuple(positions)


def _queues_in_flux(tree: QuotaTree) -> set[str]:
    """Those whose room does not follow from their planned usage and their cohort's alone."""
    names = {job.queue for job in tree.renewing.values()}
    for job in (*tree.promised.values(), *tree.leaving.values()):
        account = tree.config_of(job).account
        if account.borrowing_limit or account.private:
            names.add(job.queue)
    return names


def _may_have_victims(queue: QuotaQueue, config: QueueConfig, priority: int) -> bool:
    rule = preemption.rule_for_quota(config.definition.preemption, is_same_queue=True)
    highest = preemption.highest_victim_priority(rule, priority)
    return bool(queue.holders) and queue.holders[0].priority <= highest
