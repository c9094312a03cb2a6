"""Makes a job known to a scheduler, asks it for attempts, and has it forget the job again.

A job that is unschedulable on its flavors goes on to the next ones. It leaves a watch on the nodes
behind, and excludes those flavors until the watch reports a node that could hold it.
"""

from msgspec.structs import replace

from klamm.model.routes import Route
from klamm.rescheduler.handlers import claims
from klamm.rescheduler.policy import demand, retries
from klamm.rescheduler.state.job import Job
from klamm.runtime.core import SCHEDULER, Batch
from klamm_schemas.private import messages as m
from klamm_schemas.private.progress import SchedulerRequest


def on_unschedulable(job: Job, news: m.Unschedulable, batch: Batch) -> None:
    for request in (job.record.request, *job.record.node_watches):
        if request and request.number == news.request_number:
            request.unschedulable = news.wait


def run(job: Job, route: Route, count: int, batch: Batch) -> None:
    """Ask for `count` more attempts, and pass on a change of the terms on which the job waits."""
    record, request = job.record, job.record.request
    priority, least = route.priority(record.priority), demand.least_attempts(job)
    work = None
    spans, avoid, failed_on = job.starting_indexes().start(count) if count > 0 else ([], {}, {})
    if spans and request is None:
        request = record.request = _new_request(job, route, priority)
        work = _work(job, request, job.spec.launch, job.spec.rows)
    terms = route.queue, priority, least
    if request and (spans or terms != (request.queue, request.priority, request.least)):
        request.queue, request.priority, request.least = terms
        if spans:
            request.is_withdrawn = False
        message = m.Run(
            record.uid, route.queue, priority, spans, work, avoid, job.expected_ms, failed_on, least
        )
        batch.send(SCHEDULER, request.pool, message)


def stop(
    job: Job, keep: int, stop_as: m.StopState, cause: str, batch: Batch, first: tuple[int, ...] = ()
) -> None:
    """Stop all but `keep` of the live attempts, beginning with those of the `first` indexes."""
    request = job.record.request
    if job.indexes and request and (indexes := job.indexes.stop_beyond(keep, first)):
        batch.send(SCHEDULER, request.pool, m.Stop(job.record.uid, indexes, stop_as, cause))


def withdraw_once(job: Job, batch: Batch) -> None:
    """Take back the attempts that have no node yet, once until the job asks for more."""
    request = job.record.request
    if job.indexes and request and not request.is_withdrawn:
        request.is_withdrawn = True
        batch.send(SCHEDULER, request.pool, m.Withdraw(job.record.uid))


def proceed(job: Job, batch: Batch) -> None:
    """The job has asked for all that it wants, so the scheduler need keep no more room for it."""
    if job.record.request:
        batch.send(SCHEDULER, job.record.request.pool, m.Proceed(job.record.uid, job.pauses))
    job.pauses = 0


def follow_route(job: Job, route: Route, batch: Batch) -> None:
    """Drop the request and the watches that lead nowhere, as far as no attempt depends on them."""
    record, request = job.record, job.record.request
    for watch in record.node_watches:
        is_outdated = watch.unschedulable is None or watch.least > demand.least_attempts(job)
        if is_outdated or not route.leads_to(watch, job.spec.needs):
            _drop_node_watch(job, watch, batch)
    if request is None or job.live:
        return
    if demand.is_misplaced(job, route):
        _drop_request(job, batch)
    elif request.unschedulable and demand.can_try_other_flavors(job, route):
        _drop_request(job, batch)
        claims.release(job, 0, batch)
        record.node_watches += (request,)
        key = m.node_watch_key(record.uid, request.number)
        work = _work(job, request)
        work = replace(work, needs=replace(work.needs, least=request.least))
        message = m.WatchNodes(key, work, request.unschedulable)
        batch.send(SCHEDULER, request.pool, message)


def forget(job: Job, batch: Batch) -> None:
    _drop_request(job, batch)
    for watch in job.record.node_watches:
        _drop_node_watch(job, watch, batch)


def _new_request(job: Job, route: Route, priority: int) -> SchedulerRequest:
    record = job.record
    flavors = record.claim.flavors if record.claim else ()
    pool, needs = route.destination(job.spec.needs, flavors)
    record.request_count += 1
    return SchedulerRequest(
        pool=pool,
        number=record.request_count,
        queue=route.queue,
        priority=priority,
        flavors=flavors,
        needs=needs,
    )


def _drop_request(job: Job, batch: Batch) -> None:
    if request := job.record.request:
        batch.send(SCHEDULER, request.pool, m.Forget(job.record.uid))
        job.record.request = None


def _drop_node_watch(job: Job, watch: SchedulerRequest, batch: Batch) -> None:
    record = job.record
    record.node_watches = tuple(other for other in record.node_watches if other is not watch)
    batch.send(SCHEDULER, watch.pool, m.Forget(m.node_watch_key(record.uid, watch.number)))


def _work(
    job: Job, request: SchedulerRequest, launch: str = "", rows: tuple[str, ...] = ()
) -> m.Work:
    """The last two are what only an executor needs."""
    spec, rules = job.spec, job.spec.rules
    is_wide = spec.size > 1 and not spec.needs.gang
    return m.Work(
        job_id=job.record.job_id,
        request_number=request.number,
        pool=request.pool,
        arrival=job.record.arrival,
        preemptible=spec.preemptible,
        needs=request.needs or spec.needs,
        launch=launch,
        rows=rows,
        fence_ms=rules.fence_ms,
        runtime_ms=rules.runtime_ms,
        is_wide=is_wide,
        flavors=request.flavors,
        expected_causes=retries.expected_causes(rules),
        user=job.record.user,
        is_sweep=is_wide and rules.completion_mode != "work_queue" and rules.min_parallelism == 1,
    )
