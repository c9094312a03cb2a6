"""Spares a pass over a large tree the queues that it could only refuse.

Most queues that wait depend on nothing but their cohort: they have no victims of their own and no
private quota to spare. While such a queue does not change, each of its lines is filed by rank with
the lines of other queues that stand alike. If one of those is refused, so would all behind it be.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

from sortedcontainers import SortedList

from klamm.admission.accounts import Charge
from klamm.admission.flavors import Shape
from klamm.admission.ledger import Ledger, Rank, Terms, Tree

_FEWEST_QUEUES = 32
"""A smaller tree is looked at whole, exactly as Kueue does."""
_MOST_FRESH = 4

_Entry = tuple[Rank, Ledger]


@dataclass(eq=False)
class _File:
    key: Hashable
    shape: Shape
    entries: SortedList[_Entry] = field(default_factory=SortedList)


@dataclass
class _Cursor:
    file: _File
    place: int = 0
    called: list[Ledger] = field(default_factory=list)


class Filing:
    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.loose: dict[str, Ledger] = {}
        """The queues that wait and are not filed."""
        self._fresh: dict[str, Ledger] = {}
        """Those of them that have changed since they were last found unfit for it."""
        self._files: dict[Hashable, _File] = {}
        self._filed: dict[str, list[tuple[_File, _Entry]]] = {}
        self._cursors: list[_Cursor] = []

    def loosen(self) -> None:
        """Take out the queues that have changed."""
        tree = self.tree
        for name, ledger in tree.stirred.items():
            for file, entry in self._filed.pop(name, ()):
                file.entries.remove(entry)
                if not file.entries:
                    del self._files[file.key]
            if ledger.lines:
                self.loose[name] = self._fresh[name] = ledger
            elif self.loose.pop(name, None):
                self._fresh.pop(name, None)
        tree.stirred.clear()
        self._cursors = []

    def reopen(self) -> None:
        """The tree was eased, so every line is to be tried again, or one that stands for it."""
        if len(self.tree.waiting) > _FEWEST_QUEUES and len(self._fresh) > _MOST_FRESH:
            tree = self.tree
            jobs = (*tree.renewing.values(), *tree.promised.values(), *tree.leaving.values())
            in_flux = {job.queue for job in jobs}
            for name, ledger in self._fresh.items():
                if name not in in_flux and ledger.terms:
                    self._file(ledger, ledger.terms)
            self._fresh.clear()
        for ledger in self.loose.values():
            ledger.parked.clear()
        self._cursors = [_Cursor(file) for file in self._files.values()]

    def call(self) -> Iterator[tuple[Ledger, Shape]]:
        """Before each cycle: the filed lines that now take part. The others stay parked."""
        for cursor in list(self._cursors):
            entries, shape = cursor.file.entries, cursor.file.shape
            while cursor.place < len(entries):
                unserved = [x for x in cursor.called if x.name not in self.tree.stirred]
                if unserved:
                    if any(shape in ledger.parked for ledger in unserved):
                        self._cursors.remove(cursor)
                    break
                end = cursor.place + self._takers(entries[cursor.place][1], shape)
                cursor.called = [ledger for _, ledger in entries.islice(cursor.place, end)]
                cursor.place = end
                for ledger in cursor.called:
                    ledger.parked.discard(shape)
                    yield ledger, shape

    def _takers(self, ledger: Ledger, shape: Shape) -> int:
        """So many that each has had one turn, should they use up what is free."""
        terms = ledger.terms
        if terms is None or terms.account.parent is None:
            return 1
        rooms = (
            self.tree.planned.room(terms.account.parent, c.charge) for c in terms.choices(shape)
        )
        return max(1, min(len(self._filed), sum(rooms) // shape.slots))

    def _file(self, ledger: Ledger, terms: Terms) -> None:
        queue = terms.queue
        if (
            queue.strategy == "strict_fifo"
            or queue.preemption.borrow_within_cohort.policy != "never"
        ):
            return
        is_full = queue.max_running_jobs is not None and ledger.admitted >= queue.max_running_jobs
        keys = {}
        for shape, line in ledger.lines.items() if terms.is_open else ():
            if is_full and shape.held is None:
                continue
            charges = [choice.charge for choice in terms.choices(shape) if not choice.fault]
            if _may_have_victims(ledger, terms, -line[0][0]) or any(
                self._has_private_quota(terms, charge) for charge in charges
            ):
                return
            stands = [self._stand(terms, charge, shape.slots) for charge in charges]
            if any(stand is not None for stand in stands):
                policy = queue.pool, queue.preemption.reclaim_within_cohort
                keys[shape] = shape, terms.account.parent, policy, tuple(stands)
        del self.loose[ledger.name]
        ledger.parked.update(ledger.lines)
        filed = self._filed[ledger.name] = []
        for shape, key in keys.items():
            if key not in self._files:
                self._files[key] = _File(key, shape)
            filed.append((self._files[key], (ledger.lines[shape][0], ledger)))
            self._files[key].entries.add(filed[-1][1])

    def _has_private_quota(self, terms: Terms, charge: Charge) -> bool:
        account, used = terms.account, self.tree.planned.used
        return any(account.private[key] > used[account, key] for key, _ in charge)

    def _stand(self, terms: Terms, charge: Charge, slots: int) -> Hashable:
        """How the slots compare with the queue's own quota. None if its limit bars them."""
        account, parts = terms.account, []
        for key, amount in charge:
            used, total = self.tree.planned.used[account, key], account.total[key]
            wanted, limit = amount * slots, account.borrowing_limit.get(key)
            if limit is not None and used + wanted > total + limit:
                return None
            parts.append((key, wanted <= total, used + wanted <= total, used < total))
        return tuple(parts)


def _may_have_victims(ledger: Ledger, terms: Terms, priority: int) -> bool:
    rule = terms.queue.preemption.within_queue
    if rule == "never" or not ledger.holders:
        return False
    return ledger.holders[0][0] <= priority - (rule == "lower_priority")
