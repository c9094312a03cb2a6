"""`depends_on`, on both sides: the job that waits, and the partition of the job that it waits for.

A dependent job registers a watch on its parent's partition. The watch binds to the uid that has
the id, and is answered once, when that job has finished or has not appeared in time.

A watch is also a probe for cycles. A parent that itself waits passes it on to its own parents, but
only if its uid is the higher. So the one probe that gets round a cycle is that of its lowest
member, and since uids are random, the others die within a few hops.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator

from msgspec.structs import replace
from sortedcontainers import SortedList

from klamm.rescheduler.job import TrackedJob
from klamm.runtime.core import RESCHEDULER, Batch
from klamm_schemas.private import messages as m
from klamm_schemas.private.progress import WATCH_KEY, Outcome, WatchRecord

DEFAULT_GRACE_MS = 60_000
_EXPIRIES_PER_STEP = 2000
_CYCLE = "DependencyCycle"


def start_waiting(job: TrackedJob, batch: Batch) -> None:
    for parent_id in job.record.awaiting:
        batch.send(RESCHEDULER, parent_id, m.Watch(parent_id, job.record.job_id, job.record.uid))


def on_answer(job: TrackedJob, answer: m.Watched) -> None:
    record, parent_id = job.record, answer.parent_id
    if parent_id not in record.awaiting or record.outcome:
        return
    record.awaiting = tuple(other for other in record.awaiting if other != parent_id)
    if answer.state is None:
        message = f"it depends on {parent_id}, which does not exist"
        record.outcome = Outcome("failed", "DependencyMissing", message)
    elif answer.reason == _CYCLE:
        message = f"it depends on {parent_id}, which depends on a cycle of jobs"
        record.outcome = Outcome("failed", _CYCLE, message)
    elif answer.state != "succeeded":
        ending = "failed" if answer.state == "failed" else "was cancelled"
        record.outcome = Outcome(
            "failed", "DependencyFailed", f"it depends on {parent_id}, which {ending}"
        )
    else:
        record.dependencies_met += 1


class Watches:
    """Those on the jobs of one partition."""

    def __init__(self, find: Callable[[str], TrackedJob | None], grace_ms: int) -> None:
        self._find = find
        self._grace_ms = grace_ms
        self._by_parent_id: dict[str, dict[str, WatchRecord]] = defaultdict(dict)
        self._expiries: SortedList[tuple[int, str, str]] = SortedList()
        self._patient_until_ms: int | None = None
        self._probed: dict[str, set[str]] = defaultdict(set)
        """The probes that each waiting job has passed on. Losing this only repeats some."""

    @property
    def wake_at_ms(self) -> int | None:
        return max(self._expiries[0][0], self._patient_until_ms or 0) if self._expiries else None

    def restore(self, record: WatchRecord) -> None:
        key, parent_id = _key(record.watch), record.watch.parent_id
        self._by_parent_id[parent_id][key] = record
        if record.expires_at_ms is not None:
            self._expiries.add((record.expires_at_ms, parent_id, key))

    def add(self, watch: m.Watch, batch: Batch, now_ms: int) -> TrackedJob | None:
        """Returns the parent if it has changed."""
        self.drop(watch, batch)
        parent = self._find(watch.parent_id)
        if parent is None:
            self._store(WatchRecord(watch=watch, expires_at_ms=now_ms + self._grace_ms), batch)
            return None
        if parent.is_finished:
            _answer(watch, parent.record.outcome, batch)
            return None
        if not watch.is_probe:
            self._store(WatchRecord(watch=watch, parent_uid=parent.record.uid), batch)
        return self._probe(parent, watch, batch)

    def drop(self, watch: m.Watch, batch: Batch) -> None:
        peers, key = self._by_parent_id[watch.parent_id], _key(watch)
        if record := peers.pop(key, None):
            self._expiries.discard((record.expires_at_ms or 0, watch.parent_id, key))
            batch.delete(key)
        if not peers:
            del self._by_parent_id[watch.parent_id]

    def on_created(self, job: TrackedJob, batch: Batch, now_ms: int) -> None:
        for watch in self._bound_to(job.record.job_id, None):
            self.add(watch, batch, now_ms)

    def on_finished(self, job: TrackedJob, batch: Batch) -> None:
        record = job.record
        for watch in self._bound_to(record.job_id, record.uid):
            self.drop(watch, batch)
            _answer(watch, record.outcome, batch)
        for parent_id in record.awaiting:
            batch.send(
                RESCHEDULER, parent_id, m.Unwatch(m.Watch(parent_id, record.job_id, record.uid))
            )
        record.awaiting = ()
        self._probed.pop(record.uid, None)

    def be_patient(self, now_ms: int) -> None:
        """The grace starts again, since a missing parent may only be waiting to be read."""
        self._patient_until_ms = now_ms + self._grace_ms

    def expire(self, batch: Batch, now_ms: int) -> None:
        if self._patient_until_ms is None:
            self.be_patient(now_ms)
        for _ in range(_EXPIRIES_PER_STEP):
            if self.wake_at_ms is None or self.wake_at_ms > now_ms:
                return
            _, parent_id, key = self._expiries[0]
            watch = self._by_parent_id[parent_id][key].watch
            self.drop(watch, batch)
            _answer(watch, None, batch)

    def _probe(self, parent: TrackedJob, watch: m.Watch, batch: Batch) -> TrackedJob | None:
        record = parent.record
        if record.outcome or not record.awaiting or record.uid < watch.uid:
            return None
        if record.uid == watch.uid:
            record.outcome = Outcome("failed", _CYCLE, "it depends on itself, through other jobs")
            return parent
        if watch.uid not in self._probed[record.uid]:
            self._probed[record.uid].add(watch.uid)
            for parent_id in record.awaiting:
                batch.send(
                    RESCHEDULER, parent_id, replace(watch, parent_id=parent_id, is_probe=True)
                )
        return None

    def _bound_to(self, job_id: str, uid: str | None) -> Iterator[m.Watch]:
        records = list(self._by_parent_id.get(job_id, {}).values())
        return (record.watch for record in records if record.parent_uid == uid)

    def _store(self, record: WatchRecord, batch: Batch) -> None:
        self.restore(record)
        batch.put(_key(record.watch), record)


def _answer(watch: m.Watch, outcome: Outcome | None, batch: Batch) -> None:
    if not watch.is_probe:
        state, reason = (outcome.state, outcome.reason) if outcome else (None, "")
        batch.send(RESCHEDULER, watch.job_id, m.Watched(watch.uid, watch.parent_id, state, reason))


def _key(watch: m.Watch) -> str:
    return f"{WATCH_KEY}{watch.parent_id}/{watch.uid}{'/probe' * watch.is_probe}"
