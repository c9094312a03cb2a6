"""How long recent attempts ran, from which a job's next attempt is predicted.

The prediction is the mean of the last three attempts of the most similar jobs that have any: the
job itself, then those of the same user, timeout and needs, of the same user and timeout, of the
same user, and of the same queue. Users overstate a timeout, but they choose it by the kind of work.
Jobs with no user count as one user's in each queue.

The history has no records of its own. Each job's record keeps its own last run times, and a restore
gathers them from the jobs that have not been deleted.
"""

from collections import OrderedDict
from collections.abc import Hashable, Iterable

from klamm.model.run_times import predict_ms, remember
from klamm.rescheduler.state.job import Job

_MOST_KINDS = 30_000


class History:
    def __init__(self) -> None:
        self._run_times_ms: OrderedDict[Hashable, tuple[int, ...]] = OrderedDict()
        """By kind of job, the one that has ended least recently first."""

    def restore(self, jobs: Iterable[Job]) -> None:
        with_run_times = [job for job in jobs if job.record.run_times_ms]
        for job in sorted(with_run_times, key=_last_end_ms):
            self._add(job, job.record.run_times_ms)

    def note(self, job: Job, run_time_ms: int) -> None:
        record = job.record
        record.run_times_ms = remember(record.run_times_ms, run_time_ms)
        self._add(job, (run_time_ms,))

    def expected_ms(self, job: Job) -> int | None:
        run_times_ms = job.record.run_times_ms or self._of_similar_jobs(job)
        return predict_ms(run_times_ms, job.spec.rules.runtime_ms)

    def _of_similar_jobs(self, job: Job) -> tuple[int, ...]:
        for kind in _kinds(job):
            if run_times_ms := self._run_times_ms.get(kind):
                return run_times_ms
        return ()

    def _add(self, job: Job, run_times_ms: tuple[int, ...]) -> None:
        for kind in _kinds(job):
            earlier_ms = self._run_times_ms.pop(kind, ())
            self._run_times_ms[kind] = remember(earlier_ms, *run_times_ms)
        while len(self._run_times_ms) > _MOST_KINDS:
            self._run_times_ms.popitem(last=False)


def _kinds(job: Job) -> tuple[Hashable, ...]:
    """From the most similar to the least."""
    user, in_queue = job.record.user, ("queue", job.record.queue)
    owner = in_queue if user is None else ("user", user)
    runtime_ms = job.spec.rules.runtime_ms
    kinds = (owner, runtime_ms, job.spec.needs), (owner, runtime_ms), owner
    return kinds if user is None else (*kinds, in_queue)


def _last_end_ms(job: Job) -> int:
    return job.record.finished_at_ms or job.record.last_started_at_ms
