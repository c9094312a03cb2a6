"""One queue's jobs: who is charged, and who comes next.

Jobs that want slots stand in one line for each shape. If the head of a line gets nothing, nobody
behind it would, so a pass looks at one job for each shape and not at the backlog.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from sortedcontainers import SortedList

from klamm.admission.accounts import Account, Book, Charge
from klamm.admission.flavors import Choice, Menu, Shape
from klamm.model.routes import Route
from klamm.runtime.core import earliest
from klamm.runtime.errors import InvariantError
from klamm_schemas.private.messages import Outline
from klamm_schemas.private.records import Assignment
from klamm_schemas.private.spec import Amounts, Flavors
from klamm_schemas.queue import Queue

Rank = tuple[int, bool, int, str]
Seniority = tuple[int, int, str, str]

_MOST_REMEMBERED = 4096
_MOST_ASKS = 12
_ASKING_WINDOW_MS = 60_000


@dataclass(eq=False)
class Tree:
    """The queues under one root, and two reckonings of their use.

    A grant must fit both. So quota that a victim has yet to give up is not handed out early, and
    once it is free only the job that it was promised to can have it.
    """

    root: str
    outlines: Mapping[str, Outline]
    """By pool."""
    ledgers: dict[str, "Ledger"] = field(default_factory=dict)
    actual: Book = field(default_factory=Book)
    planned: Book = field(default_factory=Book)
    """As it will be when every eviction is over and every promise is kept."""
    waiting: dict[str, "Ledger"] = field(default_factory=dict)
    stirred: dict[str, "Ledger"] = field(default_factory=dict)
    """The queues that have changed since a pass last began."""
    promised: dict[str, Assignment] = field(default_factory=dict)
    leaving: dict[str, Assignment] = field(default_factory=dict)
    yielding: dict[str, Assignment] = field(default_factory=dict)
    """Those of them with slots that they give up only as attempts end by themselves."""
    renewing: dict[str, Assignment] = field(default_factory=dict)
    """The jobs that would start further indexes on the slots that they hold."""
    is_eased: bool = True
    """Whether something has happened that a parked shape may have been waiting for."""
    wake_at_ms: int | None = None
    """When time alone may ease it."""
    asked: Counter[str] = field(default_factory=Counter)
    """How often each job has had others yield, since `asked_since_ms`."""
    asked_since_ms: int = 0

    def wake_by(self, at_ms: int) -> None:
        self.wake_at_ms = earliest(self.wake_at_ms, at_ms)

    def may_ask(self, job: Assignment, now_ms: int) -> bool:
        """Attempts that have no node yet are yielded at once, so a ring of jobs could spin."""
        if now_ms >= self.asked_since_ms + _ASKING_WINDOW_MS:
            self.asked.clear()
            self.asked_since_ms = now_ms
        if self.asked[job.uid] >= _MOST_ASKS:
            self.wake_by(self.asked_since_ms + _ASKING_WINDOW_MS)
        return self.asked[job.uid] < _MOST_ASKS

    def terms_of(self, job: Assignment) -> "Terms":
        terms = self.ledgers[job.queue].terms
        if terms is None:
            raise InvariantError(f"queue {job.queue} is in a tree, and is not served")
        return terms


class Terms:
    """What a queue's definition comes to, while this partition serves it."""

    def __init__(
        self, queue: Queue, route: Route, menu: Menu, account: Account, tree: Tree
    ) -> None:
        self.queue = queue
        self.route = route
        self.menu = menu
        self.account = account
        self.tree = tree
        self.is_open = queue.stop_policy == "none" and not menu.missing
        self._charges: dict[tuple[Amounts, Flavors], Charge] = {}
        self._choices: dict[Shape, list[Choice]] = {}

    def charge(self, job: Assignment) -> Charge:
        key = job.resources_milli, job.flavors
        if key not in self._charges:
            if len(self._charges) > _MOST_REMEMBERED:
                self._charges.clear()
            self._charges[key] = self.menu.charge(*key)
        return self._charges[key]

    def choices(self, shape: Shape) -> list[Choice]:
        if shape not in self._choices:
            if len(self._choices) > _MOST_REMEMBERED:
                self._choices.clear()
            self._choices[shape] = self.menu.choices(shape)
        return self._choices[shape]


class Ledger:
    def __init__(self, name: str) -> None:
        self.name = name
        self.terms: Terms | None = None
        self.jobs: dict[str, Assignment] = {}
        self.lines: dict[Shape, SortedList[Rank]] = {}
        self.parked: set[Shape] = set()
        """The shapes that got nothing, and will not until the tree is eased."""
        self.holders: SortedList[Seniority] = SortedList()
        """The jobs that have slots, in the order in which they are preempted."""
        self.admitted = 0
        """The jobs that have slots, or a promise of some."""
        self.held: Counter[tuple[Amounts, Flavors]] = Counter()

    def serve(self, terms: Terms | None) -> None:
        """Without terms, nobody is admitted. No job of the queue may have a promise."""
        self.terms = terms
        self.parked.clear()
        if terms is None:
            return
        terms.tree.ledgers[self.name] = terms.tree.stirred[self.name] = self
        if self.lines:
            terms.tree.waiting[self.name] = self
        for *_, uid in self.holders:
            self._book(terms, self.jobs[uid], 1)

    def add(self, job: Assignment) -> None:
        self.jobs[job.uid] = job
        if self.terms:
            self.terms.tree.stirred[self.name] = self
        if job.slots:
            self.holders.add(seniority(job))
            self.held[job.resources_milli, job.flavors] += job.slots
        if job.slots or job.promised:
            self.admitted += 1
            if self.terms:
                self._book(self.terms, job, 1)
        if _wants_more(job):
            shape, own = Shape.of(job), rank(job)
            if shape not in self.lines:
                self.lines[shape] = SortedList()
            self.lines[shape].add(own)
            if self.lines[shape][0] == own:
                self.parked.discard(shape)
            if self.terms:
                self.terms.tree.waiting[self.name] = self

    def remove(self, job: Assignment) -> None:
        del self.jobs[job.uid]
        if self.terms:
            self.terms.tree.stirred[self.name] = self
        if job.slots:
            self.holders.remove(seniority(job))
            self.held[job.resources_milli, job.flavors] -= job.slots
            if not self.held[job.resources_milli, job.flavors]:
                del self.held[job.resources_milli, job.flavors]
        if job.slots or job.promised:
            self.admitted -= 1
            if self.terms:
                self._book(self.terms, job, -1)
        if _wants_more(job):
            shape = Shape.of(job)
            self.lines[shape].remove(rank(job))
            if not self.lines[shape]:
                del self.lines[shape]
                self.parked.discard(shape)
            if self.terms and not self.lines:
                del self.terms.tree.waiting[self.name]

    @contextmanager
    def changing(self, job: Assignment) -> Iterator[None]:
        self.remove(job)
        yield
        self.add(job)

    def _book(self, terms: Terms, job: Assignment, sign: int) -> None:
        tree, charge = terms.tree, terms.charge(job)
        tree.actual.add(terms.account, charge, sign * job.slots)
        tree.planned.add(terms.account, charge, sign * (staying(job) + job.promised))
        for jobs, belongs in (
            (tree.promised, job.promised),
            (tree.leaving, job.evicted_to is not None),
            (tree.yielding, running_on(job) > staying(job)),
            (tree.renewing, job.left > job.slots > 0),
        ):
            if belongs and sign > 0:
                jobs[job.uid] = job
            elif belongs:
                del jobs[job.uid]


def staying(job: Assignment) -> int:
    """The slots that it has and is not giving up."""
    return job.slots if job.evicted_to is None else job.evicted_to


def running_on(job: Assignment) -> int:
    """The slots whose attempts have not been told to stop."""
    return job.slots if job.preempted_to is None else job.preempted_to


def rank(job: Assignment) -> Rank:
    """Growth ranks behind the waiting jobs of equal priority."""
    return -job.priority, job.slots > 0, job.arrival, job.uid


def seniority(job: Assignment) -> Seniority:
    return job.priority, -job.admitted_at_ms, job.job_id, job.uid


def _wants_more(job: Assignment) -> bool:
    return job.slots < job.most and job.evicted_to is None and not job.promised
