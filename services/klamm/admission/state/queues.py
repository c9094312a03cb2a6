"""A queue's jobs, and the tree of cohorts that it is in: who is charged, and who comes next.

Jobs that want slots stand in one line for each shape. If the head of a line gets nothing, nobody
behind it would, so a cycle looks at one job for each shape and not at the backlog.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from sortedcontainers import SortedList

from klamm.admission.state.accounts import Account, QuotaUsage
from klamm.admission.state.flavors import FlavorOptions, Shape
from klamm.admission.state.holders import BorrowingHolders
from klamm.admission.state.proposals import Proposals, Question
from klamm.admission.state.ranks import Rank, Seniority, rank, seniority
from klamm.admission.state.reservations import Reservations
from klamm.model.budgets import drawn_on
from klamm.model.definitions import Definitions
from klamm.model.numbers import divide_up, earliest
from klamm.model.quota import Charge, NominalQuota
from klamm.model.routes import route_of
from klamm.model.what_if import WhatIf
from klamm.runtime.errors import InvariantError
from klamm_schemas.private.messages import NodeKinds
from klamm_schemas.private.records import QuotaJob
from klamm_schemas.private.spec import Amounts, Flavors
from klamm_schemas.queue import Queue

_MOST_ASKS = 12
_ASKING_WINDOW_MS = 60_000


@dataclass(eq=False)
class QuotaTree:
    """The queues under one root, and their usage as it is and as it is going to be.

    A grant must fit both. So quota that a victim has yet to give up is not handed out early, and
    once it is free only the job that it was promised to can have it.
    """

    root: str
    node_kinds: Mapping[str, NodeKinds]
    """By pool."""
    actual: QuotaUsage = field(default_factory=QuotaUsage)
    planned: QuotaUsage = field(default_factory=QuotaUsage)
    """As it will be when every eviction is over and every promise is kept."""

    # Queues, by name.
    queues: dict[str, "QuotaQueue"] = field(default_factory=dict)
    waiting: dict[str, "QuotaQueue"] = field(default_factory=dict)
    changed: dict[str, "QuotaQueue"] = field(default_factory=dict)
    """Those that have changed since the waiting index was last brought up to date."""
    short_of_nodes: dict[str, "QuotaQueue"] = field(default_factory=dict)
    """Those with jobs that hold quota and wait for nodes."""

    # Jobs, by uid.
    promised: dict[str, QuotaJob] = field(default_factory=dict)
    leaving: dict[str, QuotaJob] = field(default_factory=dict)
    """Those that have been evicted from some slots, and have yet to release them."""
    yielding: dict[str, QuotaJob] = field(default_factory=dict)
    """Those of them with slots that they give up only as attempts end by themselves."""
    stopping: dict[str, QuotaJob] = field(default_factory=dict)
    """Those of them with attempts that have been told to stop."""
    renewing: dict[str, QuotaJob] = field(default_factory=dict)
    """Those that would start further indexes on the slots that they hold."""

    borrowing_holders: BorrowingHolders = field(init=False)
    admitted: int = 0
    """How many jobs have slots or a promise."""

    proposals: Proposals = field(default_factory=Proposals)
    reservations: Reservations = field(default_factory=Reservations)

    should_retry: bool = True
    """Whether something has happened that an inadmissible shape may have been waiting for."""
    wake_at_ms: int | None = None
    """When time alone may make one admissible."""
    asked_to_yield: Counter[str] = field(default_factory=Counter)
    """How often each job has had others yield, since `asked_since_ms`."""
    asked_since_ms: int = 0

    def __post_init__(self) -> None:
        self.borrowing_holders = BorrowingHolders(self._may_borrow)

    def _may_borrow(self, name: str) -> bool:
        """The planned usage would not tell, since a search for victims changes it as it goes."""
        config = self.queues[name].config
        if config is None:
            return False
        used, total = self.actual.used[config.account], config.account.total
        borrows = any(amount > total[key] for key, amount in used.items())
        return borrows or any(job.queue == name for job in self.promised.values())

    def wake_by(self, at_ms: int) -> None:
        self.wake_at_ms = earliest(self.wake_at_ms, at_ms)

    def may_ask_to_yield(self, job: QuotaJob, now_ms: int) -> bool:
        """Attempts that have no node yet are yielded at once, so a ring of jobs could spin."""
        if now_ms >= self.asked_since_ms + _ASKING_WINDOW_MS:
            self.asked_to_yield.clear()
            self.asked_since_ms = now_ms
        if self.asked_to_yield[job.uid] < _MOST_ASKS:
            return True
        self.wake_by(self.asked_since_ms + _ASKING_WINDOW_MS)
        return False

    def free_slots(self, job: QuotaJob, account: Account, charge: Charge) -> int:
        """What the job could be granted now.

        Victims stop one by one. What the first have freed is kept for the earlier promises, which
        could otherwise be left to wait for a slow yield.
        """
        room = self.actual.room(account, charge)
        if not (self.stopping and self.promised):
            return room
        with WhatIf() as what_if:
            for other in self.promised.values():
                if room <= 0:
                    break
                if (-other.priority, other.arrival) < (-job.priority, job.arrival):
                    config = self.config_of(other)
                    kept = config.account, config.charge(other)
                    what_if.add(self.actual.add, *kept, other.promised)
                    room = self.actual.room(account, charge)
        return room

    def is_refused(self, question: Question, now_ms: int) -> bool:
        """Whether the scheduler has said no, and nothing has changed since."""
        refused = self.proposals.refused
        if question not in refused:
            return False
        retry_at_ms = refused[question]
        if retry_at_ms is None:
            return True
        if retry_at_ms > now_ms:
            self.wake_by(retry_at_ms)
            return True
        del refused[question]
        return False

    def answers_proposals(self, pool: str) -> bool:
        """The scheduler of the first release does not, so admission decides alone beside it."""
        return pool in self.node_kinds and self.node_kinds[pool].answers_proposals

    def config_of(self, job: QuotaJob) -> "QueueConfig":
        config = self.queues[job.queue].config
        if config is None:
            raise InvariantError(f"queue {job.queue} is in a tree, and is not served")
        return config

    @contextmanager
    def changing(self, job: QuotaJob) -> Iterator[None]:
        """Within the block, the caller may change the job's slots, promise and flavors."""
        queue = self.queues[job.queue]
        queue.remove(job)
        yield
        queue.add(job)


class QueueConfig:
    """What a queue's definition comes to, while this partition serves it."""

    def __init__(self, queue: Queue, known: Definitions, account: Account, tree: QuotaTree) -> None:
        self.definition = queue
        self.route = route_of(queue.name, known)
        self.nominal = NominalQuota(queue)
        self.flavors = FlavorOptions(queue, self.nominal, known.flavors)
        self.account = account
        self.tree = tree
        self.is_open = queue.stop_policy == "none" and not self.flavors.missing
        """Whether it admits jobs."""
        self.is_strict = queue.strategy == "strict_fifo"

    def charge(self, job: QuotaJob) -> Charge:
        return self.nominal.charge(job.resources_milli, job.flavors)

    def pool_of(self, job: QuotaJob, flavors: Flavors) -> str:
        pool, _ = self.route.destination(job.needs, flavors)
        return pool

    def floor(self, job: QuotaJob) -> int:
        """What a job with slots keeps against later ones: all, or half of what it could have."""
        if self.is_strict:
            return job.most
        charge = self.charge(job)
        could_have = QuotaUsage().nominal_room(self.account, charge)
        could_have = could_have or self.account.most_slots(charge)
        return max(job.least, divide_up(min(job.most, could_have), 2))


class QuotaQueue:
    def __init__(self, name: str) -> None:
        self.name = name
        self.config: QueueConfig | None = None
        """None while the queue is not defined, or is not served here."""
        self.jobs: dict[str, QuotaJob] = {}
        self.lines: dict[Shape, SortedList[Rank]] = {}
        self.inadmissible: set[Shape] = set()
        """The shapes that got nothing, and are not tried again until the tree is."""
        self.holders: SortedList[Seniority] = SortedList()
        """The jobs that have slots."""
        self.admitted = 0
        """How many jobs have slots, or a promise of some, or a proposal that is open."""
        self.admitted_by_user: Counter[str | None] = Counter()
        """Only while the queue limits each user."""
        self._limits_users = False
        self.spent: tuple[str, ...] = ()
        """The resources of which its budget has nothing left."""
        self.queued = 0
        """How many jobs have never been admitted, which is what `max_queued_jobs` limits."""
        self.proposing: set[str] = set()
        """The uids of the jobs that stand in no line while the scheduler is asked about them."""
        self.lacking_room: dict[str, QuotaJob] = {}
        """The jobs that have victims, whose nodes would not give them room."""
        self.waiting_for_nodes: dict[str, dict[str, int]] = {}
        """By pool and uid: how many attempts of the jobs with slots have found no room."""
        self.slots: Counter[tuple[Amounts, Flavors]] = Counter()

    @property
    def is_at_max_running_jobs(self) -> bool:
        limit = self.config.definition.max_running_jobs if self.config else None
        return limit is not None and self.admitted >= limit

    def is_user_at_limit(self, user: str | None) -> bool:
        limit = self.config.definition.max_running_jobs_per_user if self.config else None
        return limit is not None and self.admitted_by_user[user] >= limit

    def spent_of(self, resources_milli: Amounts) -> list[str]:
        """What such an attempt needs, and the budget has none of."""
        return drawn_on(resources_milli, self.spent) if self.spent else []

    def holds_back(self, shape: Shape) -> bool:
        """Whether such a job gets no slots now, whatever quota is free. It holds up no other."""
        if self.spent_of(shape.needs.resources_milli):
            return True
        if shape.held is not None:
            return False
        return self.is_at_max_running_jobs or self.is_user_at_limit(shape.user)

    def configure(self, config: QueueConfig | None) -> None:
        """No job of the queue may have a promise."""
        self.config = None
        self.inadmissible.clear()
        if config is None:
            return
        self._limit_users(config.definition.max_running_jobs_per_user is not None)
        self.config = config
        tree = config.tree
        tree.queues[self.name] = self
        tree.changed[self.name] = self
        if self.lines:
            tree.waiting[self.name] = self
        if self.waiting_for_nodes:
            tree.short_of_nodes[self.name] = self
        for holder in self.holders:
            _count_in_tree(config, self.jobs[holder.uid], 1)

    def add(self, job: QuotaJob) -> None:
        self.jobs[job.uid] = job
        job.is_user_limited = self._limits_users
        if job.slots:
            self.holders.add(seniority(job))
            if self.config and job.most > 1:
                job.floor = self.config.floor(job)
        self._count(job, 1)
        if _wants_more(job) and job.uid not in self.proposing:
            self._join_line(job)

    def remove(self, job: QuotaJob) -> None:
        del self.jobs[job.uid]
        if job.slots:
            self.holders.remove(seniority(job))
        self._count(job, -1)
        if _wants_more(job) and job.uid not in self.proposing:
            self._leave_line(job)

    def _limit_users(self, limits_users: bool) -> None:
        """The lines are by user only then, since a cycle looks at every line."""
        if limits_users != self._limits_users:
            self._limits_users = limits_users
            for job in list(self.jobs.values()):
                self.remove(job)
                self.add(job)

    def _count_admitted(self, job: QuotaJob, sign: int) -> None:
        self.admitted += sign
        if job.is_user_limited:
            self.admitted_by_user[job.user] += sign
            if not self.admitted_by_user[job.user]:
                del self.admitted_by_user[job.user]

    def _count(self, job: QuotaJob, sign: int) -> None:
        if self.config:
            self.config.tree.changed[self.name] = self
        if job.slots:
            kind = job.resources_milli, job.flavors
            self.slots[kind] += sign * job.slots
            if not self.slots[kind]:
                del self.slots[kind]
        if job.slots or job.promised:
            self._count_admitted(job, sign)
            if self.config:
                _count_in_tree(self.config, job, sign)
        elif job.uid in self.proposing:
            self._count_admitted(job, sign)
        elif not (job.was_admitted or job.grants):
            self.queued += sign

    def _join_line(self, job: QuotaJob) -> None:
        shape, own = Shape.of(job), rank(job)
        if shape not in self.lines:
            self.lines[shape] = SortedList()
        line = self.lines[shape]
        line.add(own)
        if line[0] == own:
            # A new head may have victims that the old one had not.
            self.inadmissible.discard(shape)
        if self.config:
            self.config.tree.waiting[self.name] = self

    def _leave_line(self, job: QuotaJob) -> None:
        shape = Shape.of(job)
        line = self.lines[shape]
        line.remove(rank(job))
        if not line:
            del self.lines[shape]
            self.inadmissible.discard(shape)
        if self.config and not self.lines:
            del self.config.tree.waiting[self.name]


def _count_in_tree(config: QueueConfig, job: QuotaJob, sign: int) -> None:
    tree, charge, staying = config.tree, config.charge(job), job.staying
    tree.admitted += sign
    tree.borrowing_holders.note_change(job.queue, tree.queues[job.queue].holders)
    tree.actual.add(config.account, charge, sign * job.slots)
    tree.planned.add(config.account, charge, sign * (staying + job.promised))
    is_giving_up = job.evicted_to is not None or job.preempted_to is not None
    if not (job.promised or is_giving_up or job.left > job.slots):
        return
    for jobs, belongs in (
        (tree.promised, job.promised > 0),
        (tree.leaving, job.evicted_to is not None),
        (tree.yielding, job.not_preempted > staying),
        (tree.stopping, job.not_preempted < job.slots),
        (tree.renewing, job.left > job.slots > 0),
    ):
        if belongs and sign > 0:
            jobs[job.uid] = job
        elif belongs:
            del jobs[job.uid]


def _wants_more(job: QuotaJob) -> bool:
    return job.slots < job.most and job.evicted_to is None and not job.promised
