"""A pass over one tree, in Kueue's cycles.

Each cycle takes the head of every queue and serves them in order: the least borrowing first, then
by priority and age. The pass ends with a cycle that changes nothing.
"""

import heapq
from collections.abc import Iterator

from klamm.admission.accounts import Account, Charge
from klamm.admission.evictions import evict
from klamm.admission.filing import Filing
from klamm.admission.flavors import Shape, smallest_grant
from klamm.admission.ledger import Ledger, Rank, Terms, rank
from klamm.admission.offers import Mode, Offer, best_offer
from klamm.admission.victims import Search, book_victims
from klamm_schemas.private.records import Assignment


class _Turns:
    """Whose turn it is in one queue."""

    def __init__(self, ledger: Ledger, terms: Terms) -> None:
        self.ledger = ledger
        self.terms = terms
        self.is_strict = terms.queue.strategy == "strict_fifo"
        lines = ledger.lines.items()
        self._heads = [(line[0], shape) for shape, line in lines if shape not in ledger.parked]
        heapq.heapify(self._heads)

    def note(self, shape: Shape) -> None:
        if shape in self.ledger.lines:
            heapq.heappush(self._heads, (self.ledger.lines[shape][0], shape))

    def head(self) -> Assignment | None:
        ledger, limit = self.ledger, self.terms.queue.max_running_jobs
        is_full = limit is not None and ledger.admitted >= limit
        while self._heads:
            first, shape = self._heads[0]
            if shape not in ledger.lines or shape in ledger.parked:
                heapq.heappop(self._heads)
            elif ledger.lines[shape][0] != first:
                heapq.heapreplace(self._heads, (ledger.lines[shape][0], shape))
            elif is_full and shape.held is None:
                ledger.parked.add(shape)
            else:
                return None if self._is_behind_promise(first) else ledger.jobs[first[-1]]
        return None

    def _is_behind_promise(self, first: Rank) -> bool:
        promised = self.terms.tree.promised.values() if self.is_strict else ()
        return any(
            j.queue == self.ledger.name and not j.slots and rank(j) < first for j in promised
        )


class Pass:
    def __init__(self, filing: Filing, now_ms: int) -> None:
        self._filing = filing
        self._tree = filing.tree
        self._now_ms = now_ms

    def run(self) -> Iterator[list[Assignment]]:
        """Yields the jobs whose records have changed. The caller may stop after any list."""
        tree, filing = self._tree, self._filing
        while True:
            filing.loosen()
            if tree.is_eased:
                tree.is_eased, tree.wake_at_ms = False, None
                filing.reopen()
            yield list(self._keep_promises())
            served = ((ledger, ledger.terms) for ledger in filing.loose.values())
            queues = [_Turns(ledger, terms) for ledger, terms in served if terms and terms.is_open]
            has_moved = True
            while self._call(queues) or (queues and has_moved):
                changed: list[Assignment] = []
                queues, has_moved = self._cycle(queues, changed)
                yield changed
            if not tree.is_eased:
                return

    def _call(self, queues: list[_Turns]) -> bool:
        """Adds the filed lines whose turn has come. Returns whether there were any."""
        called = list(self._filing.call())
        present = {turns.ledger: turns for turns in queues} if called else {}
        for ledger, shape in called:
            if ledger in present:
                present[ledger].note(shape)
            elif ledger.terms:
                present[ledger] = _Turns(ledger, ledger.terms)
                queues.append(present[ledger])
        return bool(called)

    def _keep_promises(self) -> Iterator[Assignment]:
        tree = self._tree
        for job in sorted(tree.promised.values(), key=rank):
            terms = tree.terms_of(job)
            charge, least = terms.charge(job), smallest_grant(job)
            slots = min(job.promised, tree.actual.room(terms.account, charge))
            if slots >= least:
                with tree.ledgers[job.queue].changing(job):
                    job.promised -= slots
                    self._grant(job, slots)
                # Its slots could not be taken while they were only promised.
                tree.is_eased = True
                yield job
            elif job.promised and not job.slots and tree.yielding:
                plan = Search(job, terms, charge, least, tree.actual, self._now_ms).hurry()
                for victim in plan.victims if plan else ():
                    evict(tree, victim.job, _cause(job, victim.job), stops=victim.slots)
                    yield victim.job
                if plan and plan.victims:
                    # It stands in no line while it has a promise, so its shape may change.
                    job.preemptions += 1
                    yield job

    def _cycle(self, queues: list[_Turns], changed: list[Assignment]) -> tuple[list[_Turns], bool]:
        """Returns the queues that still have a head, and whether another cycle could differ."""
        entries = []
        for turns in queues:
            if job := turns.head():
                entries.append((best_offer(job, turns.terms, self._now_ms), job, turns))
        entries.sort(key=lambda entry: (entry[0].height, rank(entry[1])))

        has_moved = False
        reserved: list[tuple[Account, Charge]] = []
        for offer, job, turns in entries:
            if job.evicted_to is not None:
                continue
            if offer.mode <= Mode.WAITS_FOR_YIELD:
                if (changed or reserved) and not (
                    offer := self._recheck(offer, job, changed)
                ).slots:
                    # What went before has taken its place. It is nominated anew in the next cycle.
                    continue
                self._accept(offer, job, changed)
                turns.note(Shape.of(job))
                continue
            if offer.mode == Mode.LACKS_VICTIMS:
                reserved += self._reserve(offer, turns.terms)
            shape = Shape.of(job)
            can_run = any(not choice.fault for choice in turns.terms.choices(shape))
            if not (turns.is_strict and can_run and not job.slots):
                turns.ledger.parked.add(shape)
                has_moved = True
        for account, charge in reserved:
            self._tree.planned.add(account, charge, -1)
        return [turns for _, _, turns in entries], has_moved or bool(changed)

    def _recheck(self, offer: Offer, job: Assignment, changed: list[Assignment]) -> Offer:
        """With the slots that it can still have from the same victims, if any."""
        tree, least = self._tree, smallest_grant(job)
        account, charge = tree.terms_of(job).account, offer.choice.charge
        touched = {other.queue for other in changed} if offer.victims else set()
        if any(victim.job.queue in touched for victim in offer.victims):
            return offer._replace(slots=0)
        book_victims(tree.planned, offer.victims, -1)
        room = tree.planned.room(account, charge)
        book_victims(tree.planned, offer.victims, 1)
        if offer.mode == Mode.FITS:
            room = min(room, tree.actual.room(account, charge))
        return offer._replace(slots=min(offer.slots, room) if room >= least else 0)

    def _accept(self, offer: Offer, job: Assignment, changed: list[Assignment]) -> None:
        tree = self._tree
        for victim in offer.victims:
            other = victim.job
            if victim.is_promise:
                with tree.ledgers[other.queue].changing(other):
                    other.promised = max(0, other.promised - victim.slots)
            else:
                stops = victim.slots if offer.mode == Mode.PREEMPTS else 0
                evict(tree, other, _cause(job, other), yields=victim.slots, stops=stops)
            changed.append(other)
        with tree.ledgers[job.queue].changing(job):
            job.flavors = offer.choice.flavors
            if offer.mode == Mode.FITS:
                self._grant(job, offer.slots)
            else:
                job.promised = offer.slots
                if offer.mode == Mode.WAITS_FOR_YIELD:
                    tree.asked[job.uid] += 1
                else:
                    job.preemptions += not all(victim.is_promise for victim in offer.victims)
                # Its victims may free more than it needs, or nothing that it must wait for.
                tree.is_eased = True
        changed.append(job)

    def _grant(self, job: Assignment, slots: int) -> None:
        job.admitted_at_ms = job.admitted_at_ms if job.slots else self._now_ms
        job.slots += slots
        job.grants += 1

    def _reserve(self, offer: Offer, terms: Terms) -> list[tuple[Account, Charge]]:
        """For this cycle, keep others from borrowing what the queue might not get back."""
        if terms.queue.preemption.reclaim_within_cohort == "any":
            return []
        account, book = terms.account, self._tree.planned
        parts = []
        for key, amount in offer.choice.charge:
            wanted = amount * offer.slots
            beyond = account.borrowing_limit.get(key) if offer.height else 0
            if beyond is not None:
                wanted = min(wanted, account.total[key] + beyond - book.used[account, key])
            parts.append((key, max(0, wanted)))
        book.add(account, tuple(parts), 1)
        return [(account, tuple(parts))]


def _cause(job: Assignment, victim: Assignment) -> str:
    if job.queue == victim.queue:
        return (
            f"job {job.job_id}, of priority {job.priority}, needed its quota in queue {job.queue}"
        )
    return f"job {job.job_id} of queue {job.queue} reclaimed quota that it had borrowed"
