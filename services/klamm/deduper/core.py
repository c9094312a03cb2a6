"""The deduper's core.

An id is taken from acceptance until deletion, whatever its job does in between. Taking it and
handing the job on are one transaction, so a job can be neither lost nor doubled on the way.
The deduper also keeps the schedules, which submit jobs as any producer does.
"""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from klamm.deduper import schedule_orders, schedule_runs
from klamm.deduper.backlog import Backlog
from klamm.deduper.intake import BadCommand, read_or_refuse
from klamm.deduper.normalize import digest_of, with_defaults
from klamm.deduper.registry import Registry
from klamm.deduper.schedule_table import ScheduleTable
from klamm.deduper.uids import new_uid
from klamm.model.definitions import Definitions
from klamm.model.numbers import earliest
from klamm.runtime.core import DEDUPER, RESCHEDULER, SCHEDULER, Batch, Clock, PartitionId, Record
from klamm.runtime.errors import InvariantError
from klamm_schemas.codec import decode
from klamm_schemas.durations import format_instant
from klamm_schemas.events import NotFound, Rejected
from klamm_schemas.forms import describe
from klamm_schemas.private import messages as m
from klamm_schemas.private.extras import Shared
from klamm_schemas.private.records import Existence
from klamm_schemas.queue import Queue
from klamm_schemas.topics import COMMANDS, EVENTS, partition_of


class Deduper:
    def __init__(self, partition: PartitionId) -> None:
        self._partition = partition
        self._jobs: dict[str, Existence] = {}
        self._definitions = Definitions()
        self._registry = Registry(self._definitions, partition.count)
        self._backlog = Backlog(partition)
        self._schedules = ScheduleTable(self._definitions)

    def restore(self, records: Mapping[str, bytes]) -> None:
        self._definitions.restore(records)
        self._registry.restore(records)
        self._backlog.restore(records)
        self._schedules.restore(records)
        for key, value in records.items():
            if not key.startswith("~"):
                existence = decode(Existence, value)
                self._jobs[existence.job_id] = existence

    def step(self, messages: Sequence[m.Message], intake: Sequence[Record], clock: Clock) -> Batch:
        batch = Batch(clock.now_ms)
        for message in messages:
            self._handle(message, batch)
        # After the messages, which may tell of the end of a run that would seem to overlap.
        schedule_runs.start_due(self._schedules, batch)
        for record in self._backlog.exchange(intake, clock.unread, batch):
            command = read_or_refuse(record.value, record.headers)
            if isinstance(command, BadCommand):
                self._reject(command, record, batch)
            elif isinstance(command, m.NodeOrder):
                batch.send(SCHEDULER, command.pool, command)
            # Kafka clients partition keys differently, so any command may belong elsewhere.
            elif (owner := self._owner_of(command)) != self._partition.number:
                batch.send(DEDUPER, owner, command)
            else:
                self._handle(command, batch)
        # Again, so that a trigger need not wait for another step.
        schedule_runs.start_due(self._schedules, batch)
        batch.wake_at_ms = earliest(self._backlog.wake_at_ms, self._schedules.wake_at_ms)
        batch.backlog = self._backlog.size
        return batch

    def _owner_of(self, command: m.Submission | m.Order | m.Define | m.ScheduleOrder) -> int:
        if isinstance(command, m.Define):
            return 0
        key = command.name if isinstance(command, m.ScheduleOrder) else command.job_id
        return partition_of(key, self._partition.count)

    def _handle(self, message: m.Message, batch: Batch) -> None:
        match message:
            case m.Submission():
                self._submit(message, batch)
            case m.Order():
                self._order(message, batch)
            case m.Expire(job_id, uid):
                if job_id in self._jobs and self._jobs[job_id].uid == uid:
                    self._order(m.Order("delete", job_id, uid), batch)
            case m.Mark():
                self._backlog.window.on_mark(message, batch.now_ms)
            case Shared():
                self._backlog.window.on_shared(batch.now_ms)
            case m.Define():
                self._registry.take(message, batch)
            case m.Defined():
                batch.put(*self._definitions.learn(message))
            case m.RetireAnswer():
                self._registry.retired(message, batch)
            case m.ScheduleOrder():
                schedule_orders.on_order(self._schedules, message, self._partition.random, batch)
            case m.RunJobEnded():
                schedule_runs.on_job_ended(self._schedules, message, batch)
            case _:
                raise InvariantError(f"the deduper was sent {message.type}")

    def _submit(self, submission: m.Submission, batch: Batch) -> None:
        job_id, digest = submission.job_id, digest_of(submission)
        batch.is_awaited |= submission.after > 0
        if known := self._jobs.get(job_id):
            repeated = m.Repeated(known.uid, known.digest != digest, submission.request_id)
            batch.send(RESCHEDULER, job_id, repeated)
            _tell_schedule_of_refusal(submission, batch)
            return
        name = self._definitions.resolve(submission.queue, submission.spec.namespace)
        queue = self._definitions.queues.get(name)
        try:
            # After the digest, so that a repeat is a plain duplicate whatever the defaults are.
            submission = _on_the_terms_of(queue, submission) if queue else submission
        except ValueError as error:
            labels = submission.spec.labels
            _refuse(BadCommand(describe(error), job_id, submission.request_id, labels), batch, name)
            _tell_schedule_of_refusal(submission, batch)
            return
        uid = new_uid(self._partition.random)
        self._jobs[job_id] = Existence(job_id=job_id, uid=uid, digest=digest)
        batch.put(job_id, self._jobs[job_id])
        batch.send(RESCHEDULER, job_id, m.Create(uid, submission))

    def _order(self, order: m.Order, batch: Batch) -> None:
        known = self._jobs.get(order.job_id)
        if known is None or order.uid not in (None, known.uid):
            which = f" with uid {order.uid}" if known else ""
            event = NotFound(
                job_id=order.job_id,
                time=format_instant(batch.now_ms),
                request_id=order.request_id,
                message=f"there is no job {order.job_id}{which}",
            )
            batch.publish(EVENTS, order.job_id, event)
            return
        if order.verb == "delete":
            # Freed now, not once the job has stopped, so that a submit right behind it runs.
            del self._jobs[order.job_id]
            batch.delete(order.job_id)
        batch.send(RESCHEDULER, order.job_id, replace(order, uid=known.uid))

    def _reject(self, bad: BadCommand, record: Record, batch: Batch) -> None:
        batch.dead_letter(COMMANDS, self._partition, record, bad.cause)
        if bad.job_id or bad.request_id:
            _refuse(bad, batch)


def _on_the_terms_of(queue: Queue, submission: m.Submission) -> m.Submission:
    """Raises `ValueError` if the queue refuses the job."""
    if cause := queue.too_high(submission.priority):
        raise ValueError(cause)
    if queue.max_timeout and (cause := queue.too_long(submission.spec.timeout_ms)):
        raise ValueError(cause)
    if queue.defaults.timeout or queue.defaults.resources:
        return with_defaults(submission, queue.defaults)
    return submission


def _tell_schedule_of_refusal(submission: m.Submission, batch: Batch) -> None:
    if name := submission.spec.schedule:
        batch.send(DEDUPER, name, m.RunJobEnded(name, submission.job_id, "failed"))


def _refuse(bad: BadCommand, batch: Batch, queue: str | None = None) -> None:
    event = Rejected(
        job_id=bad.job_id,
        time=format_instant(batch.now_ms),
        queue=queue,
        labels=bad.labels,
        request_id=bad.request_id,
        message=bad.cause,
    )
    batch.publish(EVENTS, bad.job_id or "", event)
