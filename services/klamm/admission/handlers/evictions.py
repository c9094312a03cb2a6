"""Takes slots away from jobs. They stay charged until the rescheduler releases them."""

from collections.abc import Iterator

from klamm.admission.state.queues import QuotaTree
from klamm.admission.state.ranks import rank
from klamm.model.numbers import divide_up
from klamm_schemas.private.records import QuotaJob


def evict(
    tree: QuotaTree,
    job: QuotaJob,
    cause: str,
    *,
    yields: int = 0,
    stops: int = 0,
    indexes: tuple[int, ...] = (),
) -> None:
    """It keeps `yields` fewer slots, and `stops` more attempts are preempted: these ones first."""
    with tree.changing(job):
        # The cause is told to the attempts that are preempted, so a mere yield keeps theirs.
        if stops or job.preempted_to is None:
            job.cause = cause
        if stops:
            job.preempted_to = job.not_preempted - stops
            job.preempted_indexes += indexes
        job.evicted_to = job.staying - yields
        job.promised = 0


def enforce_definitions(tree: QuotaTree) -> Iterator[QuotaJob]:
    """Evict what the definitions no longer allow. Yields each job that loses slots."""
    yield from _evict_from_closed_queues_and_flavors(tree)
    yield from _evict_beyond_quota(tree)


def _evict_from_closed_queues_and_flavors(tree: QuotaTree) -> Iterator[QuotaJob]:
    holders = [queue.jobs[each.uid] for queue in tree.queues.values() for each in queue.holders]
    for job in holders:
        config = tree.config_of(job)
        if config.definition.stop_policy == "hold_and_drain":
            stops = job.not_preempted if job.preemptible else 0
            cause = f"queue {job.queue} was drained"
        elif job.flavors not in config.flavors.combinations(job.resources_milli):
            stops = 0
            cause = f"the flavors of queue {job.queue} have changed"
        else:
            continue
        if stops or job.staying:
            evict(tree, job, cause, yields=job.staying, stops=stops)
            yield job


def _evict_beyond_quota(tree: QuotaTree) -> Iterator[QuotaJob]:
    """A cut in quota stops no attempt. It only keeps further ones from starting."""
    for job in sorted(tree.renewing.values(), key=rank, reverse=True):
        config = tree.config_of(job)
        account, surplus = config.account, 0
        for key, amount in config.charge(job):
            borrowed = tree.planned.used[account][key] - account.total[key]
            overdrawn = -tree.planned.available(account, key)
            surplus = max(surplus, divide_up(min(borrowed, overdrawn), amount))
        if surplus := min(surplus, job.staying):
            evict(tree, job, f"the quota of queue {job.queue} was cut", yields=surplus)
            yield job
