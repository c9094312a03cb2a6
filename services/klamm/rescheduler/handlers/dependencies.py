"""`depends_on`, on both sides: the job that waits, and the partition of the job that it waits for.

A dependent job registers a watch on its parent's partition. The watch binds to the uid that has
the id, and is answered once, when that job has finished or has not appeared in time.

A watch is also a probe for cycles. A parent that itself waits passes it on to its own parents, but
only if its uid is the higher. So the one probe that gets round a cycle is that of its lowest
member, and since uids are random, the others die within a few hops.
"""

from msgspec.structs import replace

from klamm.rescheduler import lifecycle
from klamm.rescheduler.state import State
from klamm.rescheduler.state.job import Job
from klamm.rescheduler.state.watches import key_of
from klamm.runtime.core import RESCHEDULER, Batch
from klamm_schemas.private import messages as m
from klamm_schemas.private.progress import Outcome, WatchRecord

_EXPIRIES_PER_STEP = 2000
_CYCLE = "DependencyCycle"


def on_created(state: State, job: Job, batch: Batch) -> None:
    record = job.record
    for parent_id in record.awaiting:
        batch.send(RESCHEDULER, parent_id, m.Watch(parent_id, record.job_id, record.uid))
    for watch in state.watches.bound_to(record.job_id, None):
        on_watch(state, watch, batch)


def on_finished(state: State, job: Job, batch: Batch) -> None:
    record = job.record
    for watch in state.watches.bound_to(record.job_id, record.uid):
        _drop(state, watch, batch)
        _answer(watch, record.outcome, batch)
    for parent_id in record.awaiting:
        watch = m.Watch(parent_id, record.job_id, record.uid)
        batch.send(RESCHEDULER, parent_id, m.Unwatch(watch))
    record.awaiting = ()
    state.watches.probed.pop(record.uid, None)


# The side of the job that waits.


def on_watched(job: Job, answer: m.Watched, batch: Batch) -> None:
    record = job.record
    if answer.parent_id not in record.awaiting or record.outcome:
        return
    record.awaiting = tuple(other for other in record.awaiting if other != answer.parent_id)
    if outcome := _failure_from(answer):
        lifecycle.apply(record, "decided", batch.now_ms, outcome)
    else:
        record.dependencies_met += 1


def _failure_from(answer: m.Watched) -> Outcome | None:
    because = f"it depends on {answer.parent_id}, which"
    if answer.state is None:
        return Outcome("failed", "DependencyMissing", f"{because} does not exist")
    if answer.reason == _CYCLE:
        return Outcome("failed", _CYCLE, f"{because} depends on a cycle of jobs")
    if answer.state == "failed":
        return Outcome("failed", "DependencyFailed", f"{because} failed")
    if answer.state == "cancelled":
        return Outcome("failed", "DependencyFailed", f"{because} was cancelled")
    return None


# The side of its parent.


def on_watch(state: State, watch: m.Watch, batch: Batch) -> None:
    _drop(state, watch, batch)
    parent = state.jobs.by_id.get(watch.parent_id)
    if parent is None:
        expires_at_ms = batch.now_ms + state.watches.grace_ms
        _store(state, WatchRecord(watch=watch, expires_at_ms=expires_at_ms), batch)
    elif parent.is_finished:
        _answer(watch, parent.record.outcome, batch)
    else:
        if not watch.is_probe:
            _store(state, WatchRecord(watch=watch, parent_uid=parent.record.uid), batch)
        _probe(state, parent, watch, batch)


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


def _probe(state: State, parent: Job, watch: m.Watch, batch: Batch) -> None:
    record = parent.record
    if record.outcome or not record.awaiting or record.uid < watch.uid:
        return
    if record.uid == watch.uid:
        outcome = Outcome("failed", _CYCLE, "it depends on itself, through other jobs")
        lifecycle.apply(record, "decided", batch.now_ms, outcome)
        state.changed[record.uid] = parent
    elif watch.uid not in state.watches.probed[record.uid]:
        state.watches.probed[record.uid].add(watch.uid)
        for parent_id in record.awaiting:
            batch.send(RESCHEDULER, parent_id, replace(watch, parent_id=parent_id, is_probe=True))


def _store(state: State, record: WatchRecord, batch: Batch) -> None:
    state.watches.add(record)
    batch.put(key_of(record.watch), record)


def _drop(state: State, watch: m.Watch, batch: Batch) -> None:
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
