"""One queue's quota: who is charged, and who comes next.

Jobs that want slots stand in one line for each shape. If the head of a line does not fit, nobody
behind it does, so a pass looks at one job for each shape and not at the backlog.
"""

import heapq
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from sortedcontainers import SortedList

from klamm_schemas.private.messages import Wait
from klamm_schemas.private.plan import Amounts
from klamm_schemas.private.records import Assignment
from klamm_schemas.quantities import format_milli, to_milli
from klamm_schemas.queue import Queue


class Shape(NamedTuple):
    """The smallest grant that a job could use."""

    resources_milli: Amounts
    slots: int


Rank = tuple[int, bool, int, str]


class Ledger:
    def __init__(self, name: str) -> None:
        self.name = name
        self.jobs: dict[str, Assignment] = {}
        self.used: Counter[str] = Counter()
        self._queue: Queue | None = None
        self._nominal: dict[str, int] = {}
        self._lines: dict[Shape, SortedList[Rank]] = {}

    def define(self, queue: Queue | None) -> None:
        """Without a definition, nobody is admitted."""
        self._queue = queue
        quota = queue.quota if queue else {}
        self._nominal = {name: to_milli(share.nominal) for name, share in quota.items()}

    def add(self, job: Assignment) -> None:
        """A job must be removed before it changes, and added again after."""
        self.jobs[job.uid] = job
        for name, amount in job.resources_milli:
            self.used[name] += amount * job.slots
        if _wants_more(job):
            shape = _shape(job)
            if shape not in self._lines:
                self._lines[shape] = SortedList()
            self._lines[shape].add(_rank(job))

    def remove(self, job: Assignment) -> None:
        del self.jobs[job.uid]
        for name, amount in job.resources_milli:
            self.used[name] -= amount * job.slots
        if _wants_more(job):
            line = self._lines[_shape(job)]
            line.remove(_rank(job))
            if not line:
                del self._lines[_shape(job)]

    def admit(self) -> Iterator[Assignment]:
        """Grant what fits, by priority and then by age. Yields each job that got slots."""
        if self._queue is None:
            return
        heads = [(line[0], shape) for shape, line in self._lines.items()]
        heapq.heapify(heads)
        while heads:
            rank, shape = heapq.heappop(heads)
            job = self.jobs[rank[-1]]
            slots = self._room(job)
            if slots < shape.slots:
                if self._queue.strategy == "strict_fifo" and not job.slots:
                    return
                continue
            self.remove(job)
            job.slots += slots
            self.add(job)
            yield job
            if shape in self._lines:
                heapq.heappush(heads, (self._lines[shape][0], shape))

    def trim(self) -> Iterator[Assignment]:
        """After a cut in quota, take slots from the least important jobs.

        Yields each job whose `evicted_to` was set.
        """
        excess = {name: self.used[name] - nominal for name, nominal in self._nominal.items()}
        if all(amount <= 0 for amount in excess.values()):
            return
        holders = sorted((job for job in self.jobs.values() if job.slots), key=_rank, reverse=True)
        for job in holders:
            if job.evicted_to is not None:
                _subtract(excess, job.resources_milli, job.slots - job.evicted_to)
        for job in holders:
            held = job.slots if job.evicted_to is None else job.evicted_to
            over = (-(-excess.get(name, 0) // amount) for name, amount in job.resources_milli)
            surplus = max(over, default=0)
            if surplus > held - job.least:
                surplus = held
            if surplus > 0:
                _subtract(excess, job.resources_milli, surplus)
                self.remove(job)
                job.evicted_to = held - surplus
                self.add(job)
                yield job

    def waits(self) -> dict[Shape, Wait]:
        return {shape: self._explain(shape) for shape in self._lines}

    def wait_of(self, job: Assignment) -> Wait | None:
        return None if job.slots else self._explain(_shape(job))

    def waiting(self, shape: Shape) -> list[Assignment]:
        jobs = (self.jobs[rank[-1]] for rank in self._lines[shape])
        return [job for job in jobs if not job.slots]

    def _room(self, job: Assignment) -> int:
        slots = job.most - job.slots
        for name, amount in job.resources_milli:
            if name in self._nominal:
                slots = min(slots, (self._nominal[name] - self.used[name]) // amount)
        return slots

    def _explain(self, shape: Shape) -> Wait:
        """Leaves out the current use, so that it stays true until the queue is redefined."""
        if self._queue is None:
            return Wait("QueueNotFound", f"waits for queue {self.name}, which does not exist")
        limited = [(n, a * shape.slots) for n, a in shape.resources_milli if n in self._nominal]
        too_large = [(name, need) for name, need in limited if need > self._nominal[name]]
        figures = ", ".join(
            f"{name} {format_milli(need)} of a quota of {format_milli(self._nominal[name])}"
            for name, need in too_large or limited
        )
        if too_large:
            return Wait("ExceedsQuota", f"does not fit queue {self.name}: it needs {figures}")
        message = f"waits for quota in queue {self.name}"
        return Wait("WaitingForQuota", f"{message}: it needs {figures}" if figures else message)


def _wants_more(job: Assignment) -> bool:
    return job.slots < job.most and job.evicted_to is None


def _shape(job: Assignment) -> Shape:
    return Shape(job.resources_milli, max(job.least - job.slots, 1))


def _rank(job: Assignment) -> Rank:
    """Growth ranks behind the waiting jobs of equal priority."""
    return -job.priority, job.slots > 0, job.arrival, job.uid


def _subtract(amounts: dict[str, int], resources_milli: Amounts, slots: int) -> None:
    for name, amount in resources_milli:
        if name in amounts:
            amounts[name] -= amount * slots
