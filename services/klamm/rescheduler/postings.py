"""Makes a job known to a scheduler, asks it for attempts, and has it forget the job again.

A job whose flavors have no node that could hold it goes on to the next flavors. It leaves a
lookout behind, and shuns those flavors until the lookout reports such a node.
"""

from klamm.model.routes import Route
from klamm.rescheduler import claims
from klamm.rescheduler.indexes import Indexes
from klamm.rescheduler.job import TrackedJob
from klamm.runtime.core import SCHEDULER, Batch
from klamm_schemas.private import messages as m
from klamm_schemas.private.progress import Posting


def run(job: TrackedJob, route: Route, count: int, batch: Batch) -> None:
    """Ask for `count` more attempts, and pass on a change of queue or priority."""
    record, posting, priority = job.record, job.record.posting, route.priority(job.record.priority)
    spans: list[m.Span] = []
    avoid: dict[int, str] = {}
    work = None
    if count > 0:
        indexes = job.indexes = job.indexes or Indexes(record, job.spec)
        spans, avoid = indexes.start(count, batch)
    if spans and posting is None:
        flavors = record.claim.flavors if record.claim else ()
        pool, needs = route.destination(job.spec.needs, flavors)
        record.postings += 1
        posting = record.posting = Posting(
            pool=pool,
            number=record.postings,
            queue=route.queue,
            priority=priority,
            flavors=flavors,
            needs=needs,
        )
        work = _work(job, posting, job.spec.launch)
    if posting and (spans or (posting.queue, posting.priority) != (route.queue, priority)):
        posting.queue, posting.priority = route.queue, priority
        order = m.Run(record.uid, route.queue, priority, spans, work, avoid)
        batch.send(SCHEDULER, posting.pool, order)


def stop(job: TrackedJob, keep: int, state: m.StopState, cause: str, batch: Batch) -> None:
    posting = job.record.posting
    if job.indexes and posting and (indexes := job.indexes.stop_beyond(keep, batch)):
        batch.send(SCHEDULER, posting.pool, m.Stop(job.record.uid, indexes, state, cause))


def proceed(job: TrackedJob, batch: Batch) -> None:
    if job.pauses and job.record.posting:
        batch.send(SCHEDULER, job.record.posting.pool, m.Proceed(job.record.uid, job.pauses))
    job.pauses = 0


def is_misplaced(job: TrackedJob, route: Route) -> bool:
    claim, posting = job.record.claim, job.record.posting
    if posting is None:
        return False
    has_other_flavors = claim is not None and claim.slots > 0 and claim.flavors != posting.flavors
    return has_other_flavors or not route.leads_to(posting, job.spec.needs)


def is_untidy(job: TrackedJob, route: Route) -> bool:
    """Whether `tidy` may have something to do."""
    return is_misplaced(job, route) or _can_move_on(job, route) or bool(job.record.lookouts)


def tidy(job: TrackedJob, route: Route, batch: Batch) -> None:
    """Drop what no longer leads anywhere, as far as no attempt depends on it."""
    record, posting = job.record, job.record.posting
    for lookout in record.lookouts:
        if lookout.parked is None or not route.leads_to(lookout, job.spec.needs):
            _drop_lookout(job, lookout, batch)
    if posting is None or job.live:
        return
    if is_misplaced(job, route):
        _drop_posting(job, batch)
    elif posting.parked and _can_move_on(job, route):
        _drop_posting(job, batch)
        claims.give_back(job, 0, batch)
        record.lookouts += (posting,)
        key = m.lookout_key(record.uid, posting.number)
        batch.send(SCHEDULER, posting.pool, m.Lookout(key, _work(job, posting, ""), posting.parked))


def forget(job: TrackedJob, batch: Batch) -> None:
    _drop_posting(job, batch)
    for lookout in job.record.lookouts:
        _drop_lookout(job, lookout, batch)


def on_parked(job: TrackedJob, parked: m.Parked) -> None:
    for posting in (job.record.posting, *job.record.lookouts):
        if posting and posting.number == parked.posting:
            posting.parked = parked.wait


def _can_move_on(job: TrackedJob, route: Route) -> bool:
    posting = job.record.posting
    return bool(posting and posting.parked and (posting.flavors or route.flavors))


def _drop_posting(job: TrackedJob, batch: Batch) -> None:
    if posting := job.record.posting:
        batch.send(SCHEDULER, posting.pool, m.Forget(job.record.uid))
        job.record.posting = None


def _drop_lookout(job: TrackedJob, lookout: Posting, batch: Batch) -> None:
    record = job.record
    record.lookouts = tuple(other for other in record.lookouts if other is not lookout)
    batch.send(SCHEDULER, lookout.pool, m.Forget(m.lookout_key(record.uid, lookout.number)))


def _work(job: TrackedJob, posting: Posting, launch: str) -> m.Work:
    return m.Work(
        job_id=job.record.job_id,
        posting=posting.number,
        pool=posting.pool,
        arrival=job.record.arrival,
        preemptible=job.spec.preemptible,
        needs=posting.needs or job.spec.needs,
        launch=launch,
        fence_ms=job.spec.rules.fence_ms,
        runtime_ms=job.spec.rules.runtime_ms,
        is_wide=job.spec.size > 1 and not job.spec.needs.gang,
        flavors=posting.flavors,
    )
