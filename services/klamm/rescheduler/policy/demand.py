"""How many attempts a job wants now, and whether it is asking in the right place."""

from klamm.model.routes import Route
from klamm.rescheduler.state.job import Job
from klamm_schemas.limits import MAX_LIVE_ATTEMPTS

_ENDINGS = {
    "succeeded": "the job has succeeded",
    "failed": "the job has failed",
    "cancelled": "the job was cancelled",
}


def wanted_attempts(job: Job) -> int:
    record = job.record
    if record.not_before_ms or record.awaited_class or (record.awaiting and job.awaits_whole_job):
        return 0
    if job.is_winding_down or (record.request and record.request.unschedulable):
        return 0
    # An index that backs off keeps its place in the parallelism, but needs no slot.
    backing_off = job.backing_off
    if gang := job.spec.needs.gang:
        return 0 if job.live or backing_off else gang
    in_this_round = job.remaining - job.uncleared - job.outgrown
    wanted = min(record.parallelism, MAX_LIVE_ATTEMPTS, in_this_round) - backing_off
    least = least_attempts(job)
    if wanted >= least:
        return wanted
    # Unless that place would keep a minimum from starting for which enough indexes are ready.
    return least if 1 < least <= in_this_round - backing_off else 0


def least_attempts(job: Job) -> int:
    """What `min_parallelism` comes to now. It is no more than the job could ever have."""
    least = job.spec.rules.min_parallelism
    if least == 1 or job.record.is_under_way:
        return 1
    outgrown = job.outgrown
    return max(1, min(least, job.record.parallelism, job.remaining - outgrown))


def needs_more_memory(job: Job) -> bool:
    """Whether all that can run now waits for more memory. A gang runs again as a whole."""
    outgrown = job.outgrown
    if not outgrown or job.live or job.record.outcome:
        return False
    return job.spec.needs.gang > 0 or outgrown == job.remaining - job.uncleared


def why_all_must_stop(job: Job, route: Route | None) -> str | None:
    """There is a route if the job's queue exists."""
    record, claim = job.record, job.record.claim
    if record.outcome:
        return _ENDINGS[record.outcome.state]
    if record.suspended:
        return "the job was suspended"
    if record.is_requeued:
        return "another attempt of the job was preempted"
    if route is None:
        has_moved = bool(claim or record.request)
    elif claim:
        has_moved = (claim.queue, claim.root) != (route.queue, route.root)
    else:
        has_moved = record.request is not None and record.request.queue != route.queue
    return "the job moved to another queue" if has_moved else None


def must_change_nodes(job: Job, route: Route) -> bool:
    """A job that is running stays on its nodes until it has a pause."""
    return not job.record.running and is_misplaced(job, route)


def is_misplaced(job: Job, route: Route) -> bool:
    """Whether its request went to other nodes than its queue and its flavors now lead to."""
    claim, request = job.record.claim, job.record.request
    if request is None:
        return False
    has_other_flavors = claim is not None and claim.slots > 0 and claim.flavors != request.flavors
    return has_other_flavors or not route.leads_to(request, job.spec.needs)


def can_try_other_flavors(job: Job, route: Route) -> bool:
    request = job.record.request
    return bool(request and request.unschedulable and (request.flavors or route.flavors))
