"""The baselines of the schedule benchmark: textbook backfilling on processors that are alike.

EASY starts jobs in their order, and keeps a reservation for the first that does not fit. A later
job may pass it if its user's limit shows that it does not delay it. EASY++ (Tsafrir, Etsion and
Feitelson) goes by the mean of the user's last two run times, until a job outlives that, and tries
the later jobs shortest first.
"""

import math
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from klamm.files.swf import LoggedJob


@dataclass(eq=False)
class _Entry:
    job: LoggedJob
    predicted_s: float
    start_s: int = 0

    @property
    def end_s(self) -> int:
        return self.start_s + self.job.run_s

    def expected_end_s(self, now_s: int) -> float:
        is_outlived = self.start_s + self.predicted_s <= now_s
        return self.start_s + (limit_of(self.job) if is_outlived else self.predicted_s)


class _Machine:
    def __init__(self, processors: int, *, predicts: bool) -> None:
        self._free = processors
        self._predicts = predicts
        self._waiting: list[_Entry] = []
        self._running: list[_Entry] = []
        self._last_runs_s: dict[int | None, deque[int]] = defaultdict(lambda: deque(maxlen=2))
        self.waits_s: dict[int, float] = {}

    def next_end_s(self) -> float:
        return min((entry.end_s for entry in self._running), default=math.inf)

    def finish(self, now_s: int) -> None:
        ended = [entry for entry in self._running if entry.end_s == now_s]
        for entry in sorted(ended, key=lambda entry: entry.job.number):
            self._running.remove(entry)
            self._free += entry.job.size
            self._last_runs_s[entry.job.user].append(entry.job.run_s)

    def submit(self, job: LoggedJob) -> None:
        predicted_s: float = limit_of(job)
        last_runs_s = self._last_runs_s[job.user]
        if self._predicts and len(last_runs_s) == 2:
            predicted_s = min(predicted_s, sum(last_runs_s) / 2)
        self._waiting.append(_Entry(job, predicted_s))

    def decide(self, now_s: int) -> None:
        while self._waiting and self._waiting[0].job.size <= self._free:
            self._start(self._waiting[0], now_s)
        if not self._waiting:
            return
        head, *others = self._waiting
        reserved_at_s, extra = self._reservation(head.job, now_s)
        if self._predicts:
            others.sort(key=lambda entry: entry.predicted_s)
        for entry in others:
            if entry.job.size > self._free:
                continue
            if now_s + entry.predicted_s <= reserved_at_s:
                self._start(entry, now_s)
            elif entry.job.size <= extra:
                extra -= entry.job.size
                self._start(entry, now_s)

    def _reservation(self, job: LoggedJob, now_s: int) -> tuple[float, int]:
        """When the job is expected to fit, and how many processors it leaves free then."""
        ends = sorted((entry.expected_end_s(now_s), entry.job.size) for entry in self._running)
        free = self._free
        for end_s, ending in groupby(ends, key=lambda end: end[0]):
            free += sum(size for _, size in ending)
            if free >= job.size:
                return end_s, free - job.size
        raise ValueError(f"job {job.number} is larger than the machine")

    def _start(self, entry: _Entry, now_s: int) -> None:
        entry.start_s = now_s
        self._waiting.remove(entry)
        self._running.append(entry)
        self._free -= entry.job.size
        self.waits_s[entry.job.number] = now_s - entry.job.submit_s


def limit_of(job: LoggedJob) -> int:
    """EASY needs a limit for every job, so one that the log lacks is taken to be exact."""
    return job.limit_s or job.run_s


def waits_s(jobs: Sequence[LoggedJob], processors: int, *, predicts: bool) -> dict[int, float]:
    """By job number. It is EASY++ if it predicts."""
    machine, arrivals = _Machine(processors, predicts=predicts), deque(jobs)
    while len(machine.waits_s) < len(jobs):
        now_s = int(min(machine.next_end_s(), arrivals[0].submit_s if arrivals else math.inf))
        machine.finish(now_s)
        while arrivals and arrivals[0].submit_s == now_s:
            machine.submit(arrivals.popleft())
        machine.decide(now_s)
    return machine.waits_s
