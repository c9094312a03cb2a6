"""Why a job's attempts have no node, in numbers."""

from collections import Counter

from klamm.model.fit import format_amount
from klamm.scheduler.holds import NEVER, Hold
from klamm.scheduler.jobs import PostedJob
from klamm.scheduler.nodes import Host
from klamm.scheduler.pool import Pool
from klamm_schemas.durations import format_instant
from klamm_schemas.explanation import NodeFindings

_MOST_FAULTS = 20
_MOST_NAMED = 3


def findings_of(job: PostedJob, pool: Pool, now_ms: int) -> NodeFindings:
    tenant, line = pool.tenants.get(job.demand.queue), pool.line_of(job)
    lines = list(tenant.lines.values()) if tenant else []
    weights = sum(other.weight for other in pool.tenants.values())
    faults: Counter[str] = Counter()
    if job.demand.spans or job.demand.parked:
        faults.update(
            filter(None, (_fault(h, job, pool, now_ms) for h in pool.nodes.hosts.values()))
        )
    return NodeFindings(
        pool=pool.name,
        pending=job.pending,
        place=1 + sum(other.ranks.bisect_left(job.rank) for other in lines) if line else None,
        waiting=sum(len(other.ranks) for other in lines),
        share=tenant.share(pool.nodes.total) if tenant else 0,
        fair_share=tenant.weight / weights if tenant and weights else 0,
        nodes=len(pool.nodes.hosts),
        faults=dict(faults.most_common(_MOST_FAULTS)),
        notes=_notes(job, pool),
    )


def _fault(host: Host, job: PostedJob, pool: Pool, now_ms: int) -> str | None:
    needs, line = job.work.needs, pool.line_of(job)
    if fault := host.fault(needs):
        return f"it needs {fault}"
    if lack := host.room.lack(needs.resources_milli):
        return f"{format_amount(*lack)} is not free"
    if line and not pool.holds.spare(host, line, now_ms):
        return f"held for job {pool.holds.binding(host, line)[0].job.work.job_id}"
    return None


def _notes(job: PostedJob, pool: Pool) -> list[str]:
    notes, needs = [], job.work.needs
    reservation = next((h for h in pool.holds.reservations.values() if h.job is job), None)
    if needs.gang and job.demand.spans:
        room: Counter[str] = Counter()
        for host in pool.nodes.with_room(needs):
            room[host.domain(needs)] += host.room.copies(needs.resources_milli)
        most = min(max(room.values(), default=0), needs.gang)
        notes.append(f"there is room for {most} of the gang's {needs.gang} attempts")
    if promises := pool.promises.get(job):
        notes.append(f"it waits for the attempts that it preempted to leave {_names(promises)}")
    if reservation:
        when = "once their attempts end, which have no timeout"
        if reservation.start_ms != NEVER:
            when = f"by {format_instant(int(reservation.start_ms))}"
        notes.append(f"it has reserved {_names([reservation])}, and has room there {when}")
    return notes


def _names(holds: list[Hold]) -> str:
    names = sorted({host.node.name for hold in holds for host in hold.members})
    others = f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
    return ", ".join(names[:_MOST_NAMED]) + others
