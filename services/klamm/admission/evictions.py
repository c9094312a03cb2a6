"""Takes slots away from jobs. They stay charged until the rescheduler releases them."""

from collections.abc import Iterator

from klamm.admission.ledger import Tree, rank, running_on, staying
from klamm_schemas.private.records import Assignment


def evict(tree: Tree, job: Assignment, cause: str, *, yields: int = 0, stops: int = 0) -> None:
    """It keeps `yields` fewer slots, and `stops` more of its attempts are preempted."""
    with tree.ledgers[job.queue].changing(job):
        # The cause is told to the attempts that are preempted.
        job.cause = cause if stops or job.preempted_to is None else job.cause
        job.preempted_to = running_on(job) - stops if stops else job.preempted_to
        job.evicted_to, job.promised = staying(job) - yields, 0


def shrink(job: Assignment, keep: int) -> None:
    """Take in a release, which may be all that an eviction waits for."""
    job.slots = min(job.slots, keep)
    job.promised = min(job.promised, job.most - job.slots)
    if job.preempted_to is not None and job.slots <= job.preempted_to:
        job.preempted_to = None
    if job.evicted_to is not None and job.slots <= job.evicted_to:
        job.evicted_to, job.cause = None, ""


def enforce(tree: Tree) -> Iterator[Assignment]:
    """After a change of definitions, evict what they no longer allow. Yields each job."""
    for ledger in tree.ledgers.values():
        for job in [ledger.jobs[uid] for *_, uid in ledger.holders]:
            terms = tree.terms_of(job)
            if terms.queue.stop_policy == "hold_and_drain":
                stops = running_on(job) * job.preemptible
                cause = f"queue {job.queue} was drained"
            elif job.flavors not in terms.menu.combinations(job.resources_milli):
                stops, cause = 0, f"the flavors of queue {job.queue} have changed"
            else:
                continue
            if stops or staying(job):
                evict(tree, job, cause, yields=staying(job), stops=stops)
                yield job

    # A cut in quota stops no attempt. It only keeps further ones from starting.
    for job in sorted(tree.renewing.values(), key=rank, reverse=True):
        terms, book = tree.terms_of(job), tree.planned
        surplus = 0
        for key, amount in terms.charge(job):
            borrowed = book.used[terms.account, key] - terms.account.total[key]
            excess = min(borrowed, -book.available(terms.account, key))
            surplus = max(surplus, min(staying(job), -(-excess // amount)))
        if surplus:
            evict(tree, job, f"the quota of queue {job.queue} was cut", yields=surplus)
            yield job
