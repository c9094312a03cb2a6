"""Admission asks whether a job would start, and the room that proves it is held for the job."""

from collections import Counter, defaultdict

from klamm.runtime.core import ADMISSION, Batch, Clock
from klamm.scheduler.policy import proofs
from klamm.scheduler.policy.clearing import Spot
from klamm.scheduler.state import State
from klamm.scheduler.state.holds import Hold
from klamm.scheduler.state.jobs import Job, Placement
from klamm.scheduler.state.nodes import Node
from klamm.scheduler.state.pool import Pool
from klamm.scheduler.state.queues import Line
from klamm_schemas.private.messages import Work
from klamm_schemas.private.proposals import AskWhoWaits, Proof, Propose
from klamm_schemas.private.records import Demand

_EARMARK_MS = 10_000
"""How long room is held for a job to come, not counting the time that its victims take to stop."""


def on_propose(state: State, proposal: Propose, batch: Batch) -> None:
    """It is answered after the cycle, so that the jobs which already wait are served first."""
    state.changing_pool(proposal.pool).proposals.append(proposal)


def on_ask_who_waits(state: State, ask: AskWhoWaits, batch: Batch) -> None:
    pool = state.changing_pool(ask.pool)
    pool.changed_queues.update(pool.waiting)


def answer(state: State, pool: Pool, batch: Batch) -> None:
    for proposal in pool.proposals:
        if proposal.uid in pool.holds.earmarks:
            state.changing_pool(pool.name).holds.end_earmarks(proposal.uid)
        job = _job_of(proposal)
        job.avoided = pool.drains.too_late_for(proposal.runtime_ms)
        line = Line.of_one(job, pool.changing_queue(proposal.queue))
        finding = proofs.prove(proposal, line, state, batch.now_ms)
        _earmark(pool, job, finding.spots, batch.now_ms)
        for loan in finding.loans:
            _keep_turn(state.changing_pool(loan.job.work.pool), loan)
        victims: dict[str, list[int]] = defaultdict(list)
        for spot in finding.spots:
            for placement in spot.victims:
                victims[placement.attempt.uid].append(placement.attempt.index)
        proof = Proof(
            uid=proposal.uid,
            epoch=proposal.epoch,
            flavors=proposal.flavors,
            attempts=len(finding.spots),
            victims=victims,
            is_unschedulable=not finding.spots
            and bool(pool.nodes.why_unschedulable(job.needs, without=job.avoided)),
            until_ms=finding.until_ms,
        )
        batch.send(ADMISSION, proposal.partition, proof)
        pool.proposers.add(proposal.partition)
    pool.proposals.clear()


def take_up_earmarks(pool: Pool, job: Job) -> None:
    """The job has its quota, and asks for attempts. Room that is free already goes first."""
    for earmark in sorted(pool.holds.earmarks[job.uid], key=_is_being_cleared):
        if earmark.kind == "loan":
            pool.remove_hold(earmark)
            pool.replan_at_ms = 0
        elif earmark.job.needs != job.needs:
            pool.remove_hold(earmark)
        elif job.pending - pool.holds.promised(job) >= job.members:
            pool.remove_hold(earmark)
            pool.add_hold(Hold("promise", job, earmark.members))
            pool.freed |= dict.fromkeys(node.key for node in earmark.members)


def expire_earmarks(pool: Pool, freed: list[Node], clock: Clock) -> None:
    """Admission may have dropped the proof, or the job may be gone."""
    now_ms = clock.now_ms
    for holds in list(pool.holds.earmarks.values()):
        for hold in list(holds):
            # The job could not come while the scheduler was away.
            hold.expires_at_ms = max(hold.expires_at_ms, clock.read_from_ms + _EARMARK_MS)
            is_stopping = any(victim in pool.leaving for victim in hold.victims)
            has_just_stopped = bool(hold.victims) and any(node in hold.members for node in freed)
            if is_stopping or (has_just_stopped and not _is_being_cleared(hold)):
                hold.expires_at_ms = now_ms + _EARMARK_MS
            if not _is_being_cleared(hold):
                hold.victims = []
            if hold.expires_at_ms <= now_ms:
                pool.remove_hold(hold)
            else:
                pool.wake_by(hold.expires_at_ms)


def _is_being_cleared(earmark: Hold) -> bool:
    return any(
        victim.attempt in node.placements for victim in earmark.victims for node in earmark.members
    )


def _earmark(pool: Pool, job: Job, spots: list[Spot], now_ms: int) -> None:
    """One for each attempt, or one for those that start together."""
    for first in range(0, len(spots), job.members):
        together = spots[first : first + job.members]
        members = Counter(spot.node for spot in together)
        victims = [placement for spot in together for placement in spot.victims]
        stopped_at_ms = max((_stoppable_at_ms(each, pool) for each in victims), default=0)
        expires_at_ms = max(now_ms, stopped_at_ms) + _EARMARK_MS
        pool.add_hold(Hold("earmark", job, members, expires_at_ms=expires_at_ms, victims=victims))
        pool.wake_by(expires_at_ms)


def _stoppable_at_ms(victim: Placement, pool: Pool) -> int:
    """Admission counts `min_runtime` from the grant, and the rescheduler from the latest start."""
    job = victim.job
    if job is None or not (min_runtime_ms := pool.queues[job.demand.queue].min_runtime_ms):
        return 0
    return max(each.since_ms for each in job.placements.values()) + min_runtime_ms


def _keep_turn(pool: Pool, loan: Hold) -> None:
    pool.holds.end_earmarks(loan.job.uid)
    loan.expires_at_ms = int(loan.start_ms) + _EARMARK_MS
    pool.add_hold(loan)
    pool.wake_by(loan.expires_at_ms)


def _job_of(proposal: Propose) -> Job:
    """The job as it would be. The scheduler's state does not know it."""
    work = Work(
        job_id=proposal.job_id,
        request_number=0,
        pool=proposal.pool,
        arrival=proposal.arrival,
        preemptible=False,
        needs=proposal.needs,
        launch="",
        runtime_ms=proposal.runtime_ms,
        flavors=proposal.flavors,
    )
    demand = Demand(
        queue=proposal.queue,
        priority=proposal.priority,
        spans=((0, proposal.attempts - 1, 1),),
        expected_ms=proposal.expected_ms,
        least=proposal.needs.least,
    )
    return Job(proposal.uid, work, demand)
