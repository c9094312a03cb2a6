"""Admission's core.

A job's record in `assigned-queues` is the only word on what it is charged. The charge rises when
admission grants slots and falls only when the rescheduler releases them, so it always covers the
attempts that are live.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice

from klamm.admission.ledger import Ledger
from klamm.runtime.core import DEDUPER, RESCHEDULER, Batch, Clock, Record, Seat
from klamm.runtime.errors import InvariantError
from klamm_schemas.codec import decode
from klamm_schemas.private import messages as m
from klamm_schemas.private.records import QUEUE_KEY, Assignment, QueueRecord, initial_queues

_GRANTS_PER_STEP = 5000


class Admission:
    def __init__(self, seat: Seat) -> None:
        self._partition = seat.partition
        self._queues: dict[str, QueueRecord] = {}
        self._ledgers: dict[str, Ledger] = {}
        self._jobs: dict[str, Assignment] = {}
        self._changed: dict[str, Ledger] = {}
        self._to_answer: dict[str, Assignment] = {}
        for record in initial_queues().values():
            if seat.owns(record.queue.root):
                self._know(record)

    def restore(self, records: Mapping[str, bytes]) -> None:
        for key, value in records.items():
            if key.startswith(QUEUE_KEY):
                self._know(decode(QueueRecord, value))
            else:
                self._add(decode(Assignment, value))

    def step(self, messages: Sequence[m.Message], intake: Sequence[Record], clock: Clock) -> Batch:
        batch = Batch()
        for message in messages:
            match message:
                case m.Request():
                    self._request(message)
                case m.Release():
                    self._release(message, batch)
                case m.QueueChanged():
                    self._redefine(message, batch)
                case m.RetireQueue(name):
                    self._retire(name, batch)
                case _:
                    raise InvariantError(f"admission was sent {message.type}")
        self._admit()
        for job in self._to_answer.values():
            self._answer(job, batch)
        self._to_answer.clear()
        batch.wake_at_ms = clock.now_ms if self._changed else None
        return batch

    def _request(self, request: m.Request) -> None:
        old = self._jobs.get(request.uid)
        if old is not None and old.epoch >= request.epoch:
            return
        job = Assignment(
            job_id=request.job_id,
            uid=request.uid,
            epoch=request.epoch,
            queue=request.queue,
            resources_milli=request.resources_milli,
            least=request.least,
            most=request.most,
            priority=request.priority,
            arrival=request.arrival,
            preemptible=request.preemptible,
        )
        if old is not None:
            self._remove(old)
            if old.queue == job.queue:
                job.slots, job.evicted_to = old.slots, old.evicted_to
                _shrink(job, job.most)
        self._add(job)
        self._to_answer[job.uid] = job

    def _release(self, release: m.Release, batch: Batch) -> None:
        job = self._jobs.get(release.uid)
        if job is None or job.epoch != release.epoch:
            return
        self._remove(job)
        if release.most:
            if job.slots and not release.keep:
                # It is back to waiting, and is told why.
                self._to_answer[job.uid] = job
            job.most = release.most
            _shrink(job, release.keep)
            self._add(job)
            batch.put(self._key(job), job)
        else:
            self._to_answer.pop(job.uid, None)
            batch.delete(self._key(job))

    def _redefine(self, change: m.QueueChanged, batch: Batch) -> None:
        ledger = self._ledger(change.queue.name)
        before = ledger.waits()
        record = QueueRecord(queue=change.queue, revision=change.revision)
        self._know(record)
        batch.put(QUEUE_KEY + ledger.name, record)
        for shape, wait in ledger.waits().items():
            if wait != before[shape]:
                self._to_answer.update((job.uid, job) for job in ledger.waiting(shape))
        self._to_answer.update((job.uid, job) for job in ledger.trim())

    def _retire(self, name: str, batch: Batch) -> None:
        jobs = len(self._ledger(name).jobs)
        if not jobs:
            self._know(replace(self._queues[name], retired=True))
            batch.put(QUEUE_KEY + name, self._queues[name])
        batch.send(DEDUPER, 0, m.RetireAnswer(name, jobs))

    def _admit(self) -> None:
        budget = _GRANTS_PER_STEP
        for ledger in list(self._changed.values()):
            for job in islice(ledger.admit(), budget):
                self._to_answer[job.uid] = job
                budget -= 1
            del self._changed[ledger.name]
            if not budget:
                # To the back, so that one queue's flood does not hold up the others.
                self._changed[ledger.name] = ledger
                return

    def _answer(self, job: Assignment, batch: Batch) -> None:
        batch.put(self._key(job), job)
        answer: m.Message
        if job.evicted_to is None:
            answer = m.Grant(job.uid, job.epoch, job.slots, self._ledgers[job.queue].wait_of(job))
        else:
            cause = f"the quota of queue {job.queue} was cut"
            answer = m.Evict(job.uid, job.epoch, job.evicted_to, preempt=False, cause=cause)
        batch.send(RESCHEDULER, job.job_id, answer)

    def _key(self, job: Assignment) -> str:
        # A deleted job may still be stopping when its id is used again, and a moved job's
        # tombstone may be written after its record in another partition.
        return f"{job.job_id}/{job.uid}/{self._partition}"

    def _know(self, record: QueueRecord) -> None:
        self._queues[record.queue.name] = record
        self._ledger(record.queue.name).define(None if record.retired else record.queue)

    def _add(self, job: Assignment) -> None:
        self._jobs[job.uid] = job
        self._ledger(job.queue).add(job)

    def _remove(self, job: Assignment) -> None:
        del self._jobs[job.uid]
        self._ledger(job.queue).remove(job)

    def _ledger(self, name: str) -> Ledger:
        """The ledger of a queue, for changing: it gets a pass at the end of the step."""
        if name not in self._ledgers:
            self._ledgers[name] = Ledger(name)
        self._changed[name] = self._ledgers[name]
        return self._ledgers[name]


def _shrink(job: Assignment, keep: int) -> None:
    job.slots = min(job.slots, keep)
    if job.evicted_to is not None and job.slots <= job.evicted_to:
        job.evicted_to = None
