"""The jobs of one partition, and the ways to find them without a scan."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import islice, takewhile

from msgspec import Struct
from sortedcontainers import SortedList

from klamm.rescheduler.state.job import Job

_WAKES_PER_STEP = 2000


class _Timer(Struct, frozen=True, order=True, gc=False):
    at_ms: int
    uid: str


class JobTable:
    def __init__(self) -> None:
        self.by_uid: dict[str, Job] = {}
        self.by_id: dict[str, Job] = {}
        """Without those that are being deleted, whose ids are free."""
        self.census: Counter[tuple[str, str]] = Counter()
        """How many jobs there are, by state and reason."""
        self._unfinished: dict[str, dict[str, Job]] = defaultdict(dict)
        self._timers: SortedList[_Timer] = SortedList()

    @property
    def wake_at_ms(self) -> int | None:
        return self._timers[0].at_ms if self._timers else None

    def add(self, job: Job) -> None:
        """A job must be removed before its queue or its state changes, and added again after."""
        record = job.record
        self.by_uid[record.uid] = job
        self.census[record.state, record.reason] += 1
        if not record.deleting:
            self.by_id[record.job_id] = job
        if not job.is_finished:
            self._unfinished[record.queue][record.uid] = job

    def remove(self, job: Job) -> None:
        """Its timer stays."""
        record = job.record
        del self.by_uid[record.uid]
        self.census[record.state, record.reason] -= 1
        if not record.deleting:
            del self.by_id[record.job_id]
        if not job.is_finished:
            peers = self._unfinished[record.queue]
            del peers[record.uid]
            if not peers:
                del self._unfinished[record.queue]

    def unfinished(self, queue: str) -> Iterable[Job]:
        return self._unfinished.get(queue, {}).values()

    def queues(self) -> list[str]:
        """Those of the unfinished jobs, whether or not they exist."""
        return list(self._unfinished)

    def due(self, now_ms: int) -> list[Job]:
        """As many as one step should take."""
        timers = takewhile(lambda timer: timer.at_ms <= now_ms, self._timers)
        return [self.by_uid[timer.uid] for timer in islice(timers, _WAKES_PER_STEP)]

    def set_timer(self, job: Job, wake_at_ms: int | None) -> None:
        if wake_at_ms == job.wake_at_ms:
            return
        if job.wake_at_ms is not None:
            self._timers.remove(_Timer(job.wake_at_ms, job.record.uid))
        if wake_at_ms is not None:
            self._timers.add(_Timer(wake_at_ms, job.record.uid))
        job.wake_at_ms = wake_at_ms
