"""When a job that waits for quota is expected to get some."""

import heapq
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from klamm.admission.policy.nomination import why_unschedulable
from klamm.admission.state.accounts import QuotaUsage
from klamm.admission.state.flavors import Shape
from klamm.admission.state.queues import QueueConfig, QuotaQueue, QuotaTree
from klamm.admission.state.ranks import Rank, rank
from klamm.model import forecast
from klamm.model.forecast import MOST_ENDS, MOST_WAITERS, End, Outlook, Waiter
from klamm.model.numbers import divide_up
from klamm.model.quota import Charge, QuotaKey
from klamm.model.run_times import expected_end_ms
from klamm_schemas.private.records import QuotaJob


class _Slots(NamedTuple):
    job: QuotaJob
    charge: Charge
    number: int


def start_ms(job: QuotaJob, queue: QuotaQueue, now_ms: int) -> int | None:
    config = queue.config
    if job.slots or config is None or not _could_ever_start(job, config):
        return None
    tree, own = config.tree, rank(job)
    lines = list(_rival_lines(job, config))
    in_line = heapq.merge(*(_ranked(other, shape) for other, shape in lines))
    # Those with a promise stand in no line, and come before all that do.
    jobs = list(islice(tree.promised.values(), MOST_WAITERS))
    jobs += [other for _, other in islice(in_line, MOST_WAITERS)]
    waiters = {other.uid: _waiter(other, tree.config_of(other)) for other in jobs}
    unlisted = 0
    if job.uid not in waiters:
        ahead = sum(other.lines[shape].bisect_left(own) for other, shape in lines)
        unlisted = max(0, ahead - MOST_WAITERS)
        waiters[job.uid] = _waiter(job, config)
    queues = [queue, *(other for other in tree.queues.values() if other is not queue)]
    holders = (other.jobs[holder.uid] for other in queues for holder in reversed(other.holders))
    ends = [end for each in islice(holders, MOST_ENDS) for end in _ends(each, job, tree, now_ms)]
    outlook = Outlook(
        capacity=lambda: _ScratchQuota(tree),
        ends=ends,
        waiters=list(waiters.values()),
        target=waiters[job.uid],
        unlisted=unlisted,
        running=queue.slots.total() or sum(end.holding.number for end in ends),
    )
    return forecast.start_ms(outlook, now_ms)


def _could_ever_start(job: QuotaJob, config: QueueConfig) -> bool:
    definition = config.definition
    if not config.is_open or 0 in (
        definition.max_running_jobs,
        definition.max_running_jobs_per_user,
    ):
        return False
    return any(
        QuotaUsage().room(config.account, choice.charge) >= job.smallest_grant
        and not why_unschedulable(job, choice, config)
        for choice in config.flavors.usable(Shape.of(job))
    )


def _rival_lines(job: QuotaJob, config: QueueConfig) -> Iterator[tuple[QuotaQueue, Shape]]:
    """The lines whose jobs want the same quota, or a place among the same running jobs."""
    keys = _keys(config, Shape.of(job))
    has_places = config.definition.max_running_jobs is not None
    for queue in config.tree.waiting.values():
        if queue.config is None or not queue.config.is_open:
            continue
        for shape in queue.lines:
            if queue.spent_of(shape.needs.resources_milli):
                continue
            wants_same_place = has_places or (job.is_user_limited and shape.user == job.user)
            if keys & _keys(queue.config, shape) or (wants_same_place and queue.name == job.queue):
                yield queue, shape


def _keys(config: QueueConfig, shape: Shape) -> set[QuotaKey]:
    return {key for choice in config.flavors.usable(shape) for key, _ in choice.charge}


def _ranked(queue: QuotaQueue, shape: Shape) -> Iterator[tuple[Rank, QuotaJob]]:
    return ((own, queue.jobs[own.uid]) for own in queue.lines[shape])


def _waiter(job: QuotaJob, config: QueueConfig) -> Waiter[QuotaJob]:
    more = max(1, job.most - job.slots)
    return Waiter(
        job=job,
        priority=job.priority,
        least=job.smallest_grant,
        most=more,
        # The further rounds of a job that has slots are counted in the end of those slots.
        attempts=more if job.slots else max(more, job.left),
        expected_ms=_expected_ms(job),
        strict_queue=job.queue if config.is_strict and not job.promised else None,
    )


def _expected_ms(job: QuotaJob) -> int | None:
    return job.runtime_ms if job.expected_ms is None else job.expected_ms


def _ends(job: QuotaJob, asker: QuotaJob, tree: QuotaTree, now_ms: int) -> Iterator[End[_Slots]]:
    config, each_ms, slots = tree.config_of(job), _expected_ms(job), job.not_preempted
    charge = config.charge(job)
    if job.slots > slots:
        yield End(now_ms, _Slots(job, charge, job.slots - slots), is_known=True)
    if not slots:
        return
    if each_ms and job.left > job.slots:
        # Admission does not hear when a sweep's attempts start, so they are taken to keep step.
        at_ms = now_ms + each_ms - (now_ms - job.admitted_at_ms) % each_ms
        if _keeps_its_slots(job, asker, tree):
            at_ms += each_ms * (divide_up(job.left, job.slots) - 1)
    else:
        at_ms = expected_end_ms(job.admitted_at_ms, each_ms, job.runtime_ms, now_ms)
    yield End(at_ms, _Slots(job, charge, slots), is_known=each_ms is not None)


def _keeps_its_slots(sweep: QuotaJob, asker: QuotaJob, tree: QuotaTree) -> bool:
    """Whether it runs all its indexes first, rather than yielding as its attempts end."""
    if sweep.evicted_to is not None:
        return False
    config = tree.config_of(sweep)
    if sweep.queue != asker.queue:
        return not tree.actual.borrows(config.account, config.charge(sweep))
    is_first_for_good = config.is_strict and sweep.priority == asker.priority
    queue = tree.queues[sweep.queue]
    is_full = queue.is_at_max_running_jobs or queue.is_user_at_limit(asker.user)
    return sweep.priority > asker.priority or is_first_for_good or is_full


class _ScratchQuota:
    def __init__(self, tree: QuotaTree) -> None:
        self.steps = 0
        self._tree = tree
        self._usage = QuotaUsage()
        for account, used in tree.actual.used.items():
            self._usage.used[account].update(used)
        self._slots: dict[str, int] = {}
        """By uid, of the jobs that the play has changed."""
        self._more_admitted: Counter[str] = Counter()
        """By queue."""
        self._more_of_user: Counter[tuple[str, str | None]] = Counter()

    def room(self, job: QuotaJob) -> int:
        if not (self._slots.get(job.uid, job.slots) or self._has_place(job)):
            self.steps += 1
            return 0
        return self._choose(job)[1]

    def take(self, job: QuotaJob, attempts: int) -> _Slots:
        holding = _Slots(job, self._choose(job)[0], attempts)
        self.add(holding, 1)
        return holding

    def add(self, holding: _Slots, sign: int) -> None:
        job, charge, number = holding
        self.steps += 1
        self._usage.add(self._tree.config_of(job).account, charge, sign * number)
        before = self._slots.get(job.uid, job.slots)
        after = self._slots[job.uid] = before + sign * number
        self._more_admitted[job.queue] += (after > 0) - (before > 0)
        self._more_of_user[job.queue, job.user] += (after > 0) - (before > 0)

    def _has_place(self, job: QuotaJob) -> bool:
        queue, definition = self._tree.queues[job.queue], self._tree.config_of(job).definition
        limit, user_limit = definition.max_running_jobs, definition.max_running_jobs_per_user
        if limit is not None and len(queue.holders) + self._more_admitted[job.queue] >= limit:
            return False
        of_user = queue.admitted_by_user[job.user] + self._more_of_user[job.queue, job.user]
        # A job with a promise is counted already.
        return user_limit is None or of_user - (job.promised > 0) < user_limit

    def _choose(self, job: QuotaJob) -> tuple[Charge, int]:
        """The charge on the first flavors that have room for the job, and that room."""
        config = self._tree.config_of(job)
        for choice in config.flavors.usable(Shape.of(job)):
            self.steps += 1
            room = self._usage.room(config.account, choice.charge)
            if room >= job.smallest_grant:
                return choice.charge, room
        return (), 0
