"""Carries out a nomination: grants slots, or takes them from others and promises them."""

from klamm.admission.handlers.evictions import evict
from klamm.admission.policy import reservations
from klamm.admission.policy.nomination import Mode, Nomination
from klamm.admission.policy.preemption import Victim
from klamm.admission.state.queues import QuotaTree
from klamm.model.backfill import arrival_ms
from klamm.model.privacy import name_job
from klamm_schemas.private.records import QuotaJob

_SHORTEST_LOAN_MS = 60_000


def admit(
    tree: QuotaTree,
    job: QuotaJob,
    nomination: Nomination,
    now_ms: int,
    lenders_start_ms: int | None = None,
) -> list[QuotaJob]:
    """Returns the jobs that have changed."""
    if nomination.mode == Mode.FITS:
        _grant_free_slots(tree, job, nomination, now_ms)
        return [job]
    if nomination.mode == Mode.MOVES:
        _give_up_waiting_slots(tree, job, job.slots, "other flavors have room for it")
        job.prefers = nomination.choice.flavors
        return [job]

    for victim in nomination.victims:
        if victim.is_lender:
            _lend(tree, victim, job, lenders_start_ms or now_ms, now_ms)
        else:
            _take(tree, victim, job, nomination.mode)
    with tree.changing(job):
        if nomination.mode != Mode.HURRIES:
            job.flavors = nomination.choice.flavors
            job.promised = nomination.slots
        if nomination.mode == Mode.WAITS_FOR_YIELD:
            tree.asked_to_yield[job.uid] += 1
        elif _could_go_round_in_circles(job, nomination):
            job.preemptions += 1
    tree.queues[job.queue].lacking_room.pop(job.uid, None)
    # Its victims may free more than it needs, or nothing that it must wait for.
    tree.should_retry = True
    return [*(victim.job for victim in nomination.victims), job]


def keep_promise(tree: QuotaTree, job: QuotaJob, slots: int, now_ms: int) -> None:
    with tree.changing(job):
        job.promised -= slots
        grant(job, slots, now_ms)
    # Its slots could not be taken while they were only promised.
    tree.should_retry = True


def _grant_free_slots(tree: QuotaTree, job: QuotaJob, nomination: Nomination, now_ms: int) -> None:
    with tree.changing(job):
        job.flavors = nomination.choice.flavors
        grant(job, nomination.slots, now_ms)
    tree.queues[job.queue].lacking_room.pop(job.uid, None)
    if not tree.reservations.current:
        tree.reservations.is_outdated = True
    for reservation in tree.reservations.current:
        if reservation.job is not job and reservations.would_delay(job, reservation, now_ms):
            account = tree.config_of(job).account
            reservation.usage.add(account, nomination.choice.charge, nomination.slots)
        if job.arrival <= reservation.job.arrival:
            tree.reservations.is_outdated = True


def grant(job: QuotaJob, slots: int, now_ms: int) -> None:
    """The job must not be counted in its queue meanwhile."""
    if not job.slots:
        job.admitted_at_ms = now_ms
    job.slots += slots
    job.grants += 1
    job.prefers = None
    job.lent_until_ms = 0


def _take(tree: QuotaTree, victim: Victim, taker: QuotaJob, mode: Mode) -> None:
    job = victim.job
    if victim.is_promise:
        with tree.changing(job):
            job.promised = max(0, job.promised - victim.slots)
        return
    # A job that is hurried has yielded these slots already.
    yields = 0 if mode == Mode.HURRIES else victim.slots
    stops = 0 if mode == Mode.WAITS_FOR_YIELD else victim.slots
    evict(tree, job, _cause(tree, taker, job), yields=yields, stops=stops, indexes=victim.indexes)


def _lend(tree: QuotaTree, lender: Victim, taker: QuotaJob, until_ms: int, now_ms: int) -> None:
    job = lender.job
    named = name_job(taker.job_id, tree.config_of(taker).definition, job.queue)
    cause = f"it has lent its quota to {named}, while it waits for nodes"
    _give_up_waiting_slots(tree, job, lender.slots, cause)
    # Timeouts overstate, so it asks for its quota again after at most as long as it has waited.
    waited_ms = now_ms - arrival_ms(job.arrival)
    job.lent_until_ms = min(until_ms, now_ms + max(_SHORTEST_LOAN_MS, waited_ms))
    if not job.staying:
        # It may free more than the taker needs, and the rest must not go to just any job.
        tree.reservations.replan_at_ms = 0


def _give_up_waiting_slots(tree: QuotaTree, job: QuotaJob, slots: int, cause: str) -> None:
    """The rescheduler takes back the attempts that have no node, so nothing is stopped."""
    evict(tree, job, cause, yields=slots)
    for pending in tree.queues[job.queue].waiting_for_nodes.values():
        pending.pop(job.uid, None)


def _could_go_round_in_circles(job: QuotaJob, nomination: Nomination) -> bool:
    """Growth that only takes back what its queue owns cannot, and may well take several turns."""
    preempted = [each for each in nomination.victims if not (each.is_promise or each.is_lender)]
    is_reclaim = not nomination.height and all(each.job.queue != job.queue for each in preempted)
    return bool(preempted) and not (job.slots and is_reclaim)


def _cause(tree: QuotaTree, job: QuotaJob, victim: QuotaJob) -> str:
    if job.queue == victim.queue:
        return (
            f"job {job.job_id}, of priority {job.priority}, needed its quota in queue {job.queue}"
        )
    named = name_job(job.job_id, tree.config_of(job).definition, victim.queue)
    return f"{named} of queue {job.queue} reclaimed quota that it had borrowed"
