"""The jobs of one partition, and the ways to find them without a scan.

Nothing happens to most of a long queue's jobs for a long time. Those are kept dormant: as their
stored records, compressed. Whoever asks for one gets it back whole.
"""

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterable
from itertools import count, islice, takewhile

from msgspec import Struct
from sortedcontainers import SortedList

from klamm.rescheduler.state import dormant
from klamm.rescheduler.state.job import Job, Listing

_WAKES_PER_STEP = 2000
_WAITING_AWAKE = 1500
"""So many of those that could be dormant are not, since they have changed the most recently."""


class _Timer(Struct, frozen=True, order=True, gc=False):
    at_ms: int
    number: int
    """Counts up, so that most go last among the sorted ones, which is quick."""
    uid: str


class JobTable:
    def __init__(self) -> None:
        self.awake: dict[str, Job] = {}
        """By uid, as are the next three."""
        self._dormant: dict[str, dormant.Records] = {}
        self._waiting_awake: OrderedDict[str, None] = OrderedDict()
        self._timer_of: dict[str, _Timer] = {}
        self._uids: dict[str, str] = {}
        """By id. Without the jobs that are being deleted, whose ids are free."""
        self.census: Counter[tuple[str, str]] = Counter()
        """How many jobs there are, by state and reason."""
        self._unfinished: dict[str, dict[str, None]] = defaultdict(dict)
        self._timers: SortedList[_Timer] = SortedList()
        self._timer_numbers = count()

    def get(self, uid: str) -> Job | None:
        job = self.awake.get(uid)
        if job is None and uid in self._dormant:
            job = self.awake[uid] = dormant.to_job(self._dormant.pop(uid))
            job.listing = job.new_listing()
            self._waiting_awake[uid] = None
        return job

    def __getitem__(self, uid: str) -> Job:
        return self.get(uid) or self.awake[uid]

    def named(self, job_id: str) -> Job | None:
        return self.get(self._uids.get(job_id, ""))

    def unfinished(self, queue: str) -> Iterable[str]:
        """Their uids."""
        return self._unfinished.get(queue, ())

    def queues(self) -> list[str]:
        """Those of the unfinished jobs, whether or not they exist."""
        return list(self._unfinished)

    # Changes.

    def add(self, job: Job) -> None:
        record = job.record
        self.awake[record.uid], job.listing = job, job.new_listing()
        self._list(record.uid, record.job_id, job.listing)

    def add_dormant(self, head: dormant.Head, records: dormant.Records) -> None:
        self._dormant[head.uid] = records
        self._list(head.uid, head.job_id, Listing(head.queue, (head.state, head.reason)))

    def update(self, job: Job) -> None:
        """Call this once a job's queue or its state may have changed."""
        record, old, new = job.record, job.listing, job.new_listing()
        if new == old:
            return
        job.listing = new
        self.census[old.status] -= 1
        self.census[new.status] += 1
        if new.is_deleting and not old.is_deleting:
            del self._uids[record.job_id]
        if new.queue != old.queue:
            self._leave_queue(record.uid, old)
            self._join_queue(record.uid, new)

    def remove(self, job: Job) -> None:
        uid, listing = job.record.uid, job.listing
        del self.awake[uid]
        self._waiting_awake.pop(uid, None)
        self.census[listing.status] -= 1
        if not listing.is_deleting:
            del self._uids[job.record.job_id]
        self._leave_queue(uid, listing)
        self.set_timer(uid, None)

    def note_saved(self, job: Job) -> None:
        self._waiting_awake.pop(job.record.uid, None)
        if job.only_waits:
            self._waiting_awake[job.record.uid] = None

    def make_oldest_dormant(self) -> None:
        """Call this only at the end of a step, when no handler holds a job."""
        while len(self._waiting_awake) > _WAITING_AWAKE:
            uid, _ = self._waiting_awake.popitem(last=False)
            self._dormant[uid] = dormant.of_job(self.awake.pop(uid))

    def _list(self, uid: str, job_id: str, listing: Listing) -> None:
        self.census[listing.status] += 1
        if not listing.is_deleting:
            self._uids[job_id] = uid
        self._join_queue(uid, listing)

    def _join_queue(self, uid: str, listing: Listing) -> None:
        if listing.queue is not None:
            self._unfinished[listing.queue][uid] = None

    def _leave_queue(self, uid: str, listing: Listing) -> None:
        if listing.queue is not None:
            del self._unfinished[listing.queue][uid]
            if not self._unfinished[listing.queue]:
                del self._unfinished[listing.queue]

    # Timers.

    @property
    def wake_at_ms(self) -> int | None:
        return self._timers[0].at_ms if self._timers else None

    def due(self, now_ms: int) -> list[Job]:
        """As many as one step should take."""
        timers = takewhile(lambda timer: timer.at_ms <= now_ms, self._timers)
        return [self[timer.uid] for timer in islice(timers, _WAKES_PER_STEP)]

    def is_due(self, uid: str, now_ms: int) -> bool:
        return uid in self._timer_of and self._timer_of[uid].at_ms <= now_ms

    def set_timer(self, uid: str, wake_at_ms: int | None) -> None:
        if old := self._timer_of.get(uid):
            if old.at_ms == wake_at_ms:
                return
            self._timers.remove(self._timer_of.pop(uid))
        if wake_at_ms is not None:
            timer = self._timer_of[uid] = _Timer(wake_at_ms, next(self._timer_numbers), uid)
            self._timers.add(timer)
