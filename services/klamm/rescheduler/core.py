"""The rescheduler's core. It alone changes a job's state and writes its events, so a job ends
exactly once.

A step first lets each message change its job, then reconciles each changed job once.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from klamm.model.definitions import DEFINITION_KEYS, Definitions
from klamm.model.routes import route_of
from klamm.rescheduler import attempts, claims, dependencies, inquiries, orders, postings
from klamm.rescheduler.indexes import Indexes
from klamm.rescheduler.job import TrackedJob
from klamm.rescheduler.reconcile import deadline_ms, reconcile
from klamm.rescheduler.standing import standing
from klamm.rescheduler.table import JobTable
from klamm.runtime.core import DEDUPER, Batch, Clock, PartitionId, Record, earliest
from klamm.runtime.errors import InvariantError
from klamm_schemas import events
from klamm_schemas.codec import decode
from klamm_schemas.private import messages as m
from klamm_schemas.private.progress import (
    CHUNK_SIZE,
    WATCH_KEY,
    JobRecord,
    StoredJob,
    SubmittedJob,
    WatchRecord,
)


class Rescheduler:
    def __init__(
        self, partition: PartitionId, dependency_grace_ms: int = dependencies.DEFAULT_GRACE_MS
    ) -> None:
        self._partition = partition
        self._jobs = JobTable()
        self._watches = dependencies.Watches(self._jobs.by_id.get, dependency_grace_ms)
        self._definitions = known = Definitions()
        self._routes = {name: route_of(name, known) for name in known.queues}
        self._to_explain: list[tuple[TrackedJob, str | None]] = []
        self._changed: dict[str, TrackedJob] = {}
        self._last_arrival = 0

    def restore(self, records: Mapping[str, bytes]) -> None:
        parts: dict[str, dict[str, bytes]] = defaultdict(dict)
        known = self._definitions
        known.restore(records)
        self._routes = {name: route_of(name, known) for name in known.queues}
        for key, value in records.items():
            if key.startswith(WATCH_KEY):
                self._watches.restore(decode(WatchRecord, value))
            elif not key.startswith(DEFINITION_KEYS):
                uid, part = key.split("/", 1)
                parts[uid][part] = value
        while parts:
            stored = StoredJob.read(parts.popitem()[1])
            job = TrackedJob(stored.record, stored.spec)
            self._jobs.add(job)
            self._last_arrival = max(self._last_arrival, job.record.arrival)
            if not job.is_finished and (stored.chunks or stored.indexes or stored.spec.selected):
                job.indexes = Indexes.restore(stored)
            self._jobs.set_timer(job, 0 if self._may_be_misrouted(job) else _next_wake_ms(job))
            job.shrink()

    def step(self, messages: Sequence[m.Message], intake: Sequence[Record], clock: Clock) -> Batch:
        batch, now_ms = Batch(census=self._jobs.census), clock.now_ms
        for message in messages:
            self._handle(message, batch, now_ms)
        self._watches.expire(batch, now_ms)
        self._changed.update((job.record.uid, job) for job in self._jobs.due(now_ms))
        for job in list(self._changed.values()):
            self._settle(job, batch, now_ms)
        self._changed.clear()
        for job, request_id in self._to_explain:
            inquiries.begin(job, request_id, batch, now_ms)
        self._to_explain.clear()
        batch.wake_at_ms = earliest(self._jobs.wake_at_ms, self._watches.wake_at_ms)
        return batch

    def _handle(self, message: m.Message, batch: Batch, now_ms: int) -> None:
        if isinstance(message, m.Create):
            self._create(message, batch, now_ms)
        elif isinstance(message, m.Mark):
            batch.send(DEDUPER, message.partition, message)
        elif isinstance(message, m.Behind):
            self._watches.be_patient(now_ms)
        elif isinstance(message, m.Defined):
            self._redefine(message, batch)
        elif isinstance(message, m.Inquiry):
            inquiries.pass_on(message, batch, now_ms)
        elif isinstance(message, m.Watch):
            if parent := self._watches.add(message, batch, now_ms):
                self._changed[parent.record.uid] = parent
        elif isinstance(message, m.Unwatch):
            self._watches.drop(message.watch, batch)
        elif not isinstance(message, _ABOUT_A_JOB):
            raise InvariantError(f"the rescheduler was sent {message.type}")
        elif job := self._jobs.by_uid.get(message.uid or ""):
            self._changed[job.record.uid] = job
            match message:
                case m.Started():
                    attempts.on_started(job, message, batch, now_ms)
                case m.Ended():
                    attempts.on_ended(job, message, batch, now_ms)
                case m.Grant() | m.Evict():
                    claims.on_answer(job, message, batch, now_ms)
                case m.Withdrawn():
                    attempts.on_withdrawn(job, message, batch)
                case m.Gone(_, index, number) if job.indexes:
                    job.indexes.confirm_death(index, number, now_ms, batch)
                case m.Watched():
                    dependencies.on_answer(job, message)
                case m.Parked():
                    postings.on_parked(job, message)
                case m.Refuse():
                    claims.on_refusal(job, message)
                case m.Repeated(_, differs, request_id):
                    job.emit(_duplicate(job, differs), batch, now_ms, request_id)
                case m.Order("explain", request_id=request_id):
                    self._to_explain.append((job, request_id))
                case m.Order():
                    self._order(job, message, batch, now_ms)

    def _create(self, create: m.Create, batch: Batch, now_ms: int) -> None:
        if create.uid in self._jobs.by_uid:
            return
        submission, spec, partition = create.submission, create.submission.spec, self._partition
        # Each partition takes its own remainder, so no two jobs of a cluster tie.
        tick = max(now_ms * 1000 // partition.count, self._last_arrival // partition.count + 1)
        self._last_arrival = tick * partition.count + partition.number
        record = JobRecord(
            job_id=submission.job_id,
            uid=create.uid,
            queue=self._definitions.resolve(submission.queue, spec.namespace),
            priority=submission.priority,
            parallelism=submission.parallelism,
            arrival=self._last_arrival,
            created_at_ms=now_ms,
            reason="WaitingForQuota",
            suspended=submission.suspend,
            awaiting=spec.depends_on,
            goal_counts=(0,) * len(spec.rules.goals),
        )
        job = self._changed[record.uid] = TrackedJob(record, spec)
        self._jobs.add(job)
        batch.put(f"{record.uid}/plan", spec)
        batch.put(f"{record.uid}/spec", SubmittedJob(job=submission.submitted))
        job.emit(events.Accepted(), batch, now_ms, submission.request_id)
        dependencies.start_waiting(job, batch)
        self._watches.on_created(job, batch, now_ms)

    def _redefine(self, change: m.Defined, batch: Batch) -> None:
        known = self._definitions
        known.learn(change, batch)
        if change.kind == "alias":
            affected = [name for name in self._jobs.queues() if name not in known.queues]
        else:
            affected = []
            for name in [change.name] if change.kind == "queue" else known.queues:
                old = self._routes.pop(name, None)
                if name in known.queues:
                    self._routes[name] = route_of(name, known)
                affected += [name] if self._routes.get(name) != old else []
        # Through the timers, which spread a queue of any length over many steps.
        for name in affected:
            for job in self._jobs.unfinished(name):
                self._jobs.set_timer(job, 0)

    def _may_be_misrouted(self, job: TrackedJob) -> bool:
        """Whether a crash may have come between a change of its queue and its turn."""
        record, route = job.record, self._routes.get(job.record.queue)
        if job.is_finished:
            return False
        if route is None or record.reason == "QueueNotFound" or postings.is_untidy(job, route):
            return True
        claim = record.claim
        terms = route.root, route.priority(record.priority), None
        return claim is not None and (claim.root, claim.priority, claim.preempt_at_ms) != terms

    def _order(self, job: TrackedJob, order: m.Order, batch: Batch, now_ms: int) -> None:
        self._jobs.remove(job)
        if order.verb == "delete" and job.is_finished:
            self._delete(job, batch, now_ms, order.request_id)
        else:
            result = orders.obey(job, order, self._definitions, batch, now_ms)
            job.emit(result, batch, now_ms, order.request_id)
            self._jobs.add(job)

    def _settle(self, job: TrackedJob, batch: Batch, now_ms: int) -> None:
        record = job.record
        self._jobs.remove(job)
        if record.queue not in self._routes and not job.is_finished:
            record.queue = self._definitions.resolve(record.queue, job.spec.namespace)
        route = self._routes.get(record.queue)
        if not job.is_finished:
            reconcile(job, route, batch, now_ms)
            postings.proceed(job, batch)
            if not job.live:
                self._finish_if_decided(job, batch, now_ms)
        elif record.deleting:
            self._delete(job, batch, now_ms)
            return
        elif job.wake_at_ms is not None and job.wake_at_ms <= now_ms:
            record.expired = True
            batch.send(DEDUPER, record.job_id, m.Expire(record.job_id, record.uid))
        record.state, record.reason, record.message = standing(job, queue_exists=route is not None)
        self._jobs.add(job)
        self._jobs.set_timer(job, _next_wake_ms(job))
        job.shrink()
        batch.put(f"{record.uid}/job", record)

    def _finish_if_decided(self, job: TrackedJob, batch: Batch, now_ms: int) -> None:
        record, outcome = job.record, job.record.outcome
        if outcome is None:
            return
        if job.indexes:
            job.indexes.close(batch)
        record.finished_at_ms = now_ms
        self._watches.on_finished(job, batch)
        finished = events.Finished(
            state=outcome.state,
            reason=outcome.reason,
            message=outcome.message,
            succeeded=record.succeeded,
            failed=record.failed,
        )
        job.emit(finished, batch, now_ms)

    def _delete(
        self, job: TrackedJob, batch: Batch, now_ms: int, request_id: str | None = None
    ) -> None:
        uid = job.record.uid
        job.emit(events.Deleted(), batch, now_ms, request_id)
        self._changed.pop(uid, None)
        self._jobs.set_timer(job, None)
        batch.delete(f"{uid}/job")
        batch.delete(f"{uid}/plan")
        batch.delete(f"{uid}/spec")
        for number in range(-(-job.record.next_index // CHUNK_SIZE)):
            batch.delete(f"{uid}/chunk/{number}")


_ABOUT_A_JOB = (
    m.Started,
    m.Ended,
    m.Grant,
    m.Evict,
    m.Refuse,
    m.Gone,
    m.Withdrawn,
    m.Watched,
    m.Parked,
    m.Repeated,
    m.Order,
)


def _next_wake_ms(job: TrackedJob) -> int | None:
    record, ttl_ms = job.record, job.spec.rules.ttl_ms
    if record.finished_at_ms is not None and record.deleting:
        return record.finished_at_ms
    if record.finished_at_ms is not None:
        return None if ttl_ms is None or record.expired else record.finished_at_ms + ttl_ms
    follow_up = job.indexes.next_due if job.indexes else None
    preempt_at_ms = record.claim.preempt_at_ms if record.claim else None
    return earliest(deadline_ms(job), follow_up[0] if follow_up else None, preempt_at_ms)


def _duplicate(job: TrackedJob, differs: bool) -> events.Duplicate:
    message = f"job {job.record.job_id} exists"
    if differs:
        message += " with a different spec; delete it first, or use another id"
    return events.Duplicate(spec_differs=differs, message=message)
