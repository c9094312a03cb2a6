"""Answers `explain`: why a job's attempts have no node, in numbers."""

from collections import Counter

from klamm.model import fit
from klamm.model.privacy import name_job
from klamm.model.shares import dominant_share
from klamm.runtime.core import RESCHEDULER, Batch
from klamm.scheduler.policy import backfill, estimates, topology
from klamm.scheduler.state import State
from klamm.scheduler.state.holds import Hold
from klamm.scheduler.state.jobs import Job
from klamm.scheduler.state.nodes import Node
from klamm.scheduler.state.pool import Pool
from klamm_schemas.durations import format_instant
from klamm_schemas.explanation import CohortShare, Explanation, NodeFindings

_MOST_FAULTS = 20
_MOST_NAMED = 3


def answer(state: State, batch: Batch) -> None:
    for explain in state.to_explain:
        explanation = explain.explanation
        if job := state.jobs.get(explanation.uid):
            pool = state.pools[job.work.pool]
            explanation.nodes = _findings(job, pool, batch.now_ms)
            explanation.nodes.notes.extend(_quarantines(job, state))
            if explanation.state == "queued" and explanation.nodes.pending:
                explanation.estimated_start_at = _estimate(explanation, job, pool, batch.now_ms)
        batch.send(RESCHEDULER, explanation.id, explain)
    state.to_explain.clear()


def _estimate(explanation: Explanation, job: Job, pool: Pool, now_ms: int) -> str | None:
    """A job that waits for quota too starts when it has both."""
    start_ms = estimates.start_ms(job, pool, now_ms)
    if start_ms is None:
        return None
    return max(format_instant(start_ms), explanation.estimated_start_at or "")


def _findings(job: Job, pool: Pool, now_ms: int) -> NodeFindings:
    queue = pool.queues.get(job.demand.queue)
    lines = list(queue.lines.values()) if queue else []
    ahead = sum(line.ranks.bisect_left(job.rank) for line in lines)
    total = pool.nodes.total
    faults: Counter[str] = Counter()
    if job.demand.spans or job.demand.unschedulable:
        for node in pool.nodes.by_key.values():
            if fault := _fault(node, job, pool, now_ms):
                faults[fault] += 1
    return NodeFindings(
        pool=pool.name,
        # An unschedulable job has taken its attempts back, and asks again once a node would do.
        pending=max(job.pending, job.members) if job.demand.unschedulable else job.pending,
        place=ahead + 1 if job.line else None,
        waiting=sum(len(line.ranks) for line in lines),
        share=dominant_share(queue.used, total) if queue else 0,
        fair_share=queue.fair_share if queue else 0,
        share_with_past_use=queue.share(total) if queue and queue.definition.half_life else None,
        cohorts=[
            CohortShare(name=cohort.name, share=cohort.share(total), fair_share=cohort.fair_share)
            for cohort in (queue.cohorts if queue else ())
        ],
        nodes=len(pool.nodes.by_key),
        faults=dict(faults.most_common(_MOST_FAULTS)),
        notes=_notes(job, pool),
    )


def _fault(node: Node, job: Job, pool: Pool, now_ms: int) -> str | None:
    """The step of placement at which the node drops out."""
    if fault := fit.fault(node.spec, job.needs):
        return f"it needs {fault}"
    if node.spec.name in pool.drains.too_late_for(job.work.runtime_ms):
        return "it is drained before an attempt is sure to be over"
    if node.spec.name in job.avoided:
        return "an earlier attempt failed there"
    if lack := node.room.lack(job.needs.resources_milli):
        return f"{fit.format_amount(*lack)} is not free"
    line = job.line
    if line and not backfill.spare(node, line, pool.holds, now_ms):
        holder = pool.holds.binding(node, line)[0].job
        queue = pool.definition_of(holder.demand.queue)
        return f"held for {name_job(holder.job_id, queue, job.demand.queue)}"
    return None


def _notes(job: Job, pool: Pool) -> list[str]:
    notes, needs = [], job.needs
    if needs.starts_together and job.demand.spans:
        found = pool.nodes.room_for(needs).items()
        room = {node: copies for node, copies in found if node.spec.name not in job.avoided}
        most = min(topology.most_in_one_domain(room, needs), needs.members)
        where = f" on nodes{fit.within_domain(needs)}" if needs.required_levels else ""
        notes.append(f"there is room for {fit.part_of_members(most, needs)}{where}")
    if promises := pool.holds.promises.get(job.uid):
        notes.append(f"it waits for the attempts that it preempted to leave {_names(promises)}")
    reservation = next((h for h in pool.holds.reservations.values() if h.job is job), None)
    if reservation:
        when = format_instant(int(reservation.start_ms))
        notes.append(f"it has reserved {_names([reservation])}, and expects room there at {when}")
    return notes


def _quarantines(job: Job, state: State) -> list[str]:
    """Of the nodes that could hold the job."""
    if not (job.demand.spans or job.demand.unschedulable):
        return []
    notes = []
    for executor, name, quarantine in state.quarantines.in_force(job.work.pool):
        named = (node for node in executor.record.nodes if node.name == name)
        if any(fit.fault(node, job.needs) is None for node in named):
            until = format_instant(quarantine.until_ms)
            notes.append(f"node {name} is quarantined until {until}, because {quarantine.cause}")
    if len(notes) > _MOST_NAMED:
        notes[_MOST_NAMED:] = [f"so are {len(notes) - _MOST_NAMED} more nodes"]
    return notes


def _names(holds: list[Hold]) -> str:
    names = sorted({node.spec.name for hold in holds for node in hold.members})
    listed = ", ".join(names[:_MOST_NAMED])
    if len(names) > _MOST_NAMED:
        return f"{listed} and {len(names) - _MOST_NAMED} more"
    return listed
