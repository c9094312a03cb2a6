"""Admission's core.

A job's record in `assigned-queues` is the only word on what it is charged. The charge rises when
admission grants slots and falls only when the rescheduler releases them, so it always covers the
attempts that are live.
"""

from collections.abc import Mapping, Sequence

from klamm.admission import evictions
from klamm.admission.cycles import Pass
from klamm.admission.flavors import Shape
from klamm.admission.forest import Forest
from klamm.admission.ledger import Tree, rank
from klamm.admission.reasons import findings_of, wait_of
from klamm.admission.use import use_of
from klamm.model.definitions import Definitions
from klamm.runtime.core import DEDUPER, RESCHEDULER, Batch, Clock, PartitionId, Record, earliest
from klamm.runtime.errors import InvariantError
from klamm.runtime.interning import interned
from klamm.runtime.throttle import Throttle
from klamm_schemas.codec import decode
from klamm_schemas.private import messages as m
from klamm_schemas.private.records import (
    OUTLINE_KEY,
    RETIREMENT_KEY,
    USE_KEY,
    Assignment,
    OutlineRecord,
    Retirement,
)
from klamm_schemas.topics import CATALOG

_DECISIONS_PER_STEP = 5000
_LONG_RUN_MS = 600_000


class Admission:
    def __init__(self, partition: PartitionId) -> None:
        self._number = partition.number
        self._definitions = Definitions()
        self._forest = Forest(partition, self._definitions)
        self._is_outdated = True
        self._jobs: dict[str, Assignment] = {}
        self._changed: dict[str, Tree] = {}
        self._timed: dict[str, Tree] = {}
        self._to_answer: dict[str, Assignment] = {}
        self._to_publish: Throttle[str] = Throttle()

    def restore(self, records: Mapping[str, bytes]) -> None:
        self._definitions.restore(records)
        if RETIREMENT_KEY in records:
            self._forest.retired = set(decode(Retirement, records[RETIREMENT_KEY]).queues)
        self._replant()
        for key, value in records.items():
            if key.startswith(OUTLINE_KEY):
                outline = decode(OutlineRecord, value).outline
                self._forest.outlines[outline.pool] = outline
            elif not key.startswith("~"):
                self._add(decode(Assignment, value))

    def step(self, messages: Sequence[m.Message], intake: Sequence[Record], clock: Clock) -> Batch:
        batch, now_ms = Batch(), clock.now_ms
        inquiries: list[m.Inquiry] = []
        newcomers: list[str] = []
        for message in messages:
            match message:
                case m.Request():
                    self._request(message)
                    newcomers += [message.uid] if message.epoch == 1 else []
                case m.Release():
                    self._release(message, batch, now_ms)
                case m.Defined():
                    self._redefine(message, batch)
                case m.Retire(queues):
                    self._retire(queues, batch)
                case m.Outline():
                    self._learn_nodes(message, batch)
                case m.Inquiry():
                    inquiries.append(message)
                case _:
                    raise InvariantError(f"admission was sent {message.type}")
        if self._is_outdated:
            self._replant()
        # No newcomer may be refused only because the step ended before its turn.
        self._admit(_DECISIONS_PER_STEP + len(messages), now_ms)
        self._refuse_overflow(newcomers, batch)
        self._answer(batch)
        for inquiry in inquiries:
            self._explain(inquiry, batch)
        self._publish_use(batch, now_ms)
        timers = (tree.wake_at_ms for tree in self._timed.values())
        batch.wake_at_ms = now_ms if self._changed else earliest(self._to_publish.due_ms, *timers)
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
            resources_milli=request.needs.resources_milli,
            least=request.least,
            most=request.most,
            left=request.left,
            priority=request.priority,
            arrival=request.arrival,
            preemptible=request.preemptible,
            node_selector=request.needs.node_selector,
            tolerations=request.needs.tolerations,
            features=request.needs.features,
            gang_label=request.needs.gang_label,
            shunned=request.shunned,
        )
        if old is not None:
            self._remove(old)
        if old is not None and old.queue == job.queue:
            job.slots, job.flavors, job.admitted_at_ms = old.slots, old.flavors, old.admitted_at_ms
            job.evicted_to, job.preempted_to, job.cause = (
                old.evicted_to,
                old.preempted_to,
                old.cause,
            )
            job.grants, job.preemptions = old.grants, old.preemptions
            if (job.priority, job.least, job.shunned) == (old.priority, old.least, old.shunned):
                job.promised = old.promised
            evictions.shrink(job, job.most)
        self._add(job)
        self._to_answer[job.uid] = job

    def _release(self, release: m.Release, batch: Batch, now_ms: int) -> None:
        job = self._jobs.get(release.uid)
        if job is None or job.epoch != release.epoch:
            return
        self._remove(job)
        if release.most:
            keep = release.keep if release.grants == job.grants else release.most
            if job.slots and not keep:
                # It is back to waiting, and is told why.
                self._to_answer[job.uid] = job
                job.preemptions *= now_ms < job.admitted_at_ms + _LONG_RUN_MS
            job.most, job.least, job.left = release.most, min(job.least, release.most), release.left
            evictions.shrink(job, keep)
            self._add(job)
            batch.put(self._key(job), job)
        else:
            self._to_answer.pop(job.uid, None)
            batch.delete(self._key(job))

    def _redefine(self, change: m.Defined, batch: Batch) -> None:
        self._definitions.learn(change, batch)
        self._is_outdated = True
        if self._forest.retired:
            self._forest.retired.clear()
            batch.delete(RETIREMENT_KEY)
            if change.kind == "queue" and change.definition is None:
                batch.publish(CATALOG, USE_KEY + change.name, None)

    def _learn_nodes(self, outline: m.Outline, batch: Batch) -> None:
        self._forest.outlines[outline.pool] = outline
        batch.put(OUTLINE_KEY + outline.pool, OutlineRecord(outline=outline))
        for root, tree in self._forest.trees.items():
            if tree.waiting:
                self._changed[root], tree.is_eased = tree, True

    def _retire(self, queues: list[str], batch: Batch) -> None:
        jobs = sum(len(self._forest.ledger(name).jobs) for name in queues)
        if not jobs:
            self._forest.retired, self._is_outdated = set(queues), True
            batch.put(RETIREMENT_KEY, Retirement(queues=queues))
        batch.send(DEDUPER, 0, m.RetireAnswer(jobs))

    def _replant(self) -> None:
        self._is_outdated = False
        renewal = self._forest.renew()
        for root in renewal.roots:
            self._timed.pop(root, None)
            self._changed.pop(root, None)
            if root in self._forest.trees:
                self._changed[root] = self._forest.trees[root]
        self._to_publish.add(*renewal.queues)
        self._to_answer.update((job.uid, job) for job in renewal.jobs)

    def _admit(self, budget: int, now_ms: int) -> None:
        for root, tree in list(self._timed.items()):
            if tree.wake_at_ms is None or tree.wake_at_ms <= now_ms:
                del self._timed[root]
                self._changed[root], tree.is_eased = tree, True
        for root, tree in list(self._changed.items()):
            for jobs in Pass(self._forest.filings[root], now_ms).run():
                self._to_answer.update((job.uid, job) for job in jobs)
                if (budget := budget - len(jobs)) <= 0:
                    break
            del self._changed[root]
            if tree.wake_at_ms is not None:
                self._timed[root] = tree
            if budget <= 0:
                # To the back, so that one tree's flood does not hold up the others.
                self._changed[root], tree.is_eased = tree, True
                return

    def _refuse_overflow(self, newcomers: list[str], batch: Batch) -> None:
        jobs = (self._jobs[uid] for uid in newcomers if uid in self._jobs)
        for job in sorted(jobs, key=rank, reverse=True):
            ledger = self._forest.ledgers[job.queue]
            limit = ledger.terms.queue.max_queued_jobs if ledger.terms else None
            if limit is None or job.slots or job.promised:
                continue
            if len(ledger.jobs) - ledger.admitted > limit:
                self._remove(job)
                del self._to_answer[job.uid]
                batch.delete(self._key(job))
                cause = f"queue {job.queue} is full: its max_queued_jobs is {limit}"
                batch.send(RESCHEDULER, job.job_id, m.Refuse(job.uid, job.epoch, cause))

    def _answer(self, batch: Batch) -> None:
        waits: dict[tuple[str, Shape], m.Wait] = {}
        for job in self._to_answer.values():
            batch.put(self._key(job), job)
            self._to_publish.add(job.queue)
            answer: m.Message
            held = job.flavors, job.grants
            if job.evicted_to is not None:
                answer = m.Evict(
                    job.uid, job.epoch, job.evicted_to, job.preempted_to, job.cause, *held
                )
            elif job.slots:
                answer = m.Grant(job.uid, job.epoch, job.slots, None, *held)
            else:
                if (key := (job.queue, Shape.of(job))) not in waits:
                    waits[key] = wait_of(key[1], job.queue, self._forest.ledgers[job.queue].terms)
                answer = m.Grant(job.uid, job.epoch, 0, waits[key], *held)
            batch.send(RESCHEDULER, job.job_id, answer)
        self._to_answer.clear()

    def _explain(self, inquiry: m.Inquiry, batch: Batch) -> None:
        explanation = inquiry.explanation
        if job := self._jobs.get(explanation.uid):
            explanation.quota = findings_of(job, self._forest.ledgers[job.queue])
        batch.send(RESCHEDULER, explanation.id, inquiry)

    def _publish_use(self, batch: Batch, now_ms: int) -> None:
        for name in self._to_publish.take(now_ms):
            ledger = self._forest.ledger(name)
            if ledger.terms:
                batch.publish(CATALOG, USE_KEY + name, use_of(ledger, ledger.terms))

    def _key(self, job: Assignment) -> str:
        # A deleted job may still be stopping when its id is used again, and a moved job's
        # tombstone may be written after its record in another partition.
        return f"{job.job_id}/{job.uid}/{self._number}"

    def _add(self, job: Assignment) -> None:
        self._jobs[job.uid] = job
        job.queue, job.resources_milli = interned(job.queue), interned(job.resources_milli)
        ledger = self._forest.ledger(job.queue)
        ledger.add(job)
        if ledger.terms:
            self._changed[ledger.terms.tree.root] = ledger.terms.tree

    def _remove(self, job: Assignment) -> None:
        del self._jobs[job.uid]
        ledger = self._forest.ledger(job.queue)
        ledger.remove(job)
        self._to_publish.add(job.queue)
        if ledger.terms:
            tree = self._changed[ledger.terms.tree.root] = ledger.terms.tree
            # A job that was only waiting may have been in the way too, or the head of its line.
            tree.is_eased = True
