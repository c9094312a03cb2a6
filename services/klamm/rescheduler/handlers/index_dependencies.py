"""Dependencies with `when: index`, on both sides.

The watch is an ordinary one. Before its answer, the parent sends the bitmaps of each chunk in which
indexes have ended, so the cost follows those indexes and not the size of either job.

An index that the parent leaves out of its `indexes` counts as succeeded. That is how a rerun of
failed indexes stands in for the whole job.
"""

from collections.abc import Iterable

from klamm.rescheduler import lifecycle
from klamm.rescheduler.policy import outcomes
from klamm.rescheduler.state import State
from klamm.rescheduler.state.job import Job
from klamm.runtime.core import RESCHEDULER, Batch
from klamm_schemas.private import messages as m
from klamm_schemas.private.progress import CHUNK_SIZE, chunks_of, selected_in, selection_of

# The side of the job that waits.


def on_indexes_ended(job: Job, news: m.IndexesEnded, batch: Batch) -> None:
    if job.record.outcome is None and news.parent_id in job.record.awaiting:
        indexes = job.starting_indexes()
        indexes.clear(news.parent_id, news.chunk, int(news.succeeded, 16))
        _count_failed(job, indexes.fail_unbegun(news.chunk, int(news.failed, 16)), batch)


def fail_the_rest(job: Job, parent_id: str, batch: Batch) -> None:
    """The parent has finished, so no further index of it will succeed."""
    _count_failed(job, job.starting_indexes().fail_unmet(parent_id), batch)


def _count_failed(job: Job, count: int, batch: Batch) -> None:
    job.record.failed_index_count += count
    job.record.failed_by_dependency += count
    if count and (outcome := outcomes.outcome_of(job)):
        lifecycle.apply(job.record, "decided", batch.now_ms, outcome)


# The side of its parent.


def tell_all(parent: Job, watch: m.Watch, batch: Batch) -> None:
    if watch.indexes:
        _tell(parent, watch, chunks_of(watch.indexes), batch)


def tell_changes(state: State, parent: Job, batch: Batch) -> None:
    """Call this once in a step that has changed the job, before its records are saved."""
    record = parent.record
    watches = state.watches.by_index_of(record.job_id, record.uid)
    if not watches or parent.indexes is None:
        return
    gang = parent.spec.needs.gang
    changed = chunks_of(gang) if gang else parent.indexes.changed_chunks()
    for watch in watches:
        wanted = chunks_of(watch.indexes)
        _tell(parent, watch, [chunk for chunk in changed if chunk in wanted], batch)


def _tell(parent: Job, watch: m.Watch, chunks: Iterable[int], batch: Batch) -> None:
    selection = selection_of(parent.spec)
    for chunk in chunks:
        succeeded, failed = parent.ended_in(chunk)
        if selection:
            left_out = ~selection.window(chunk * CHUNK_SIZE, CHUNK_SIZE)
            succeeded |= left_out & selected_in(chunk, parent.spec.completions, None)
        if succeeded or failed:
            news = m.IndexesEnded(
                watch.uid, watch.parent_id, chunk, f"{succeeded:x}", f"{failed:x}"
            )
            batch.send(RESCHEDULER, watch.job_id, news)
