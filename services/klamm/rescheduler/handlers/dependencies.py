"""`depends_on`, on both sides: the job that waits, and the partition of the job that it waits for.

A dependent job registers a watch on its parent's partition. The watch binds to the uid that has
the id, and is answered once, when that job has finished or has not appeared in time.
`index_dependencies` has what passes before that under `when: index`.
"""

from msgspec.structs import replace

from klamm.rescheduler import lifecycle
from klamm.rescheduler.handlers import cycles, index_dependencies, old_probes
from klamm.rescheduler.policy.dependencies import FEWER_INDEXES, outcome_after
from klamm.rescheduler.state import State
from klamm.rescheduler.state.job import Job
from klamm.rescheduler.state.watches import key_of
from klamm.runtime.core import RESCHEDULER, Batch
from klamm_schemas.private import messages as m
from klamm_schemas.private.progress import Outcome, WatchRecord

_EXPIRIES_PER_STEP = 2000


def on_created(state: State, job: Job, batch: Batch) -> None:
    record = job.record
    if record.awaiting:
        for watch in _watches_of(job):
            batch.send(RESCHEDULER, watch.parent_id, watch)
        cycles.ask_parents(state.suspects.add(record), batch)
    for watch in state.watches.bound_to(record.job_id, None):
        _bind(state, watch, batch)
        state.suspects.tell([watch])


def on_finished(state: State, job: Job, batch: Batch) -> None:
    record = job.record
    for watch in state.watches.bound_to(record.job_id, record.uid):
        _drop(state, watch, batch)
        _answer(watch, record.outcome, batch)
    for watch in _watches_of(job) if record.awaiting else ():
        batch.send(RESCHEDULER, watch.parent_id, m.Unwatch(watch))
    record.unmet += record.awaiting
    record.awaiting = ()
    state.suspects.remove(record.uid)


# The side of the job that waits.


def on_watched(state: State, answer: m.Watched, batch: Batch) -> None:
    job = state.jobs.get(answer.uid)
    if job is None or job.record.outcome or answer.parent_id not in job.record.awaiting:
        return
    state.changed[answer.uid] = job
    record = job.record
    record.awaiting = tuple(other for other in record.awaiting if other != answer.parent_id)
    when = dict(job.spec.conditions).get(answer.parent_id, "succeeded")
    if outcome := outcome_after(answer, when):
        record.unmet += (answer.parent_id,)
        lifecycle.apply(record, "decided", batch.now_ms, outcome)
        return
    cycles.acquit(state, answer.uid, answer.parent_id)
    if when == "index":
        index_dependencies.fail_the_rest(job, answer.parent_id, batch)
        if record.failed_by_dependency:
            record.unmet += (answer.parent_id,)
    else:
        record.dependencies_met += 1


def _watches_of(job: Job) -> list[m.Watch]:
    record = job.record
    indexes = dict.fromkeys(job.spec.index_parents, job.spec.completions)
    return [
        m.Watch(parent_id, record.job_id, record.uid, indexes=indexes.get(parent_id, 0))
        for parent_id in record.awaiting
    ]


# The side of its parent.


def on_watch(state: State, watch: m.Watch, batch: Batch) -> None:
    if not watch.is_probe:
        state.old_probes.expect_question(watch, batch.now_ms)
    _bind(state, watch, batch)


def on_unwatch(state: State, unwatch: m.Unwatch, batch: Batch) -> None:
    _drop(state, unwatch.watch, batch)


def on_behind(state: State, behind: m.Behind, batch: Batch) -> None:
    state.watches.restart_grace(batch.now_ms)


def expire_watches(state: State, batch: Batch) -> None:
    """Answer those whose parent has not appeared in time."""
    if state.watches.grace_until_ms is None:
        # After a restore, missing parents may be among the commands that are still unread.
        state.watches.restart_grace(batch.now_ms)
    for _ in range(_EXPIRIES_PER_STEP):
        watch = state.watches.first_expired(batch.now_ms)
        if watch is None:
            return
        _drop(state, watch, batch)
        _answer(watch, None, batch)


def probe_for_old_watches(state: State, batch: Batch) -> None:
    """The first release counts on each of its watches being taken for a probe."""
    for watch in state.old_probes.take_unasked(batch.now_ms):
        _bind(state, replace(watch, is_probe=True), batch)


def _bind(state: State, watch: m.Watch, batch: Batch) -> None:
    parent = state.jobs.named(watch.parent_id)
    if parent is None:
        expires_at_ms = batch.now_ms + state.watches.grace_ms
        _store(state, WatchRecord(watch=watch, expires_at_ms=expires_at_ms), batch)
    elif watch.is_probe:
        _drop(state, watch, batch)
        old_probes.on_probe(state, parent.record.uid, watch, batch)
    elif parent.spec.completions < watch.indexes:
        _drop(state, watch, batch)
        _answer(watch, Outcome("failed", FEWER_INDEXES, ""), batch)
    elif parent.is_finished:
        _drop(state, watch, batch)
        index_dependencies.tell_all(parent, watch, batch)
        _answer(watch, parent.record.outcome, batch)
    else:
        _store(state, WatchRecord(watch=watch, parent_uid=parent.record.uid), batch)
        index_dependencies.tell_all(parent, watch, batch)


def _store(state: State, record: WatchRecord, batch: Batch) -> None:
    state.watches.remove(record.watch)
    state.watches.add(record)
    batch.put(key_of(record.watch), record)


def _drop(state: State, watch: m.Watch, batch: Batch) -> None:
    state.old_probes.expect_no_question(watch)
    if state.watches.remove(watch):
        batch.delete(key_of(watch))


def _answer(watch: m.Watch, outcome: Outcome | None, batch: Batch) -> None:
    """With no outcome, the answer is that there is no such job."""
    if watch.is_probe:
        return
    if outcome:
        answer = m.Watched(watch.uid, watch.parent_id, outcome.state, outcome.reason)
    else:
        answer = m.Watched(watch.uid, watch.parent_id, None, "")
    batch.send(RESCHEDULER, watch.job_id, answer)
