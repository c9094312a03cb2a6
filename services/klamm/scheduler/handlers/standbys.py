"""Keeps a node supplied with the next indexes of a sweep whose attempts are very short.

A round trip to the scheduler takes longer than such an attempt does, and its room would be idle
most of the time. A standby is a lease with no room of its own. Its executor starts it in the room
of an attempt of the same job that has just succeeded, and names it in that attempt's end.

Standbys are leased only while no other job waits in the pool, and only for a fraction of a second
ahead. So a job that arrives waits that much longer at most.
"""

from collections import Counter

from klamm.model.room import GPU
from klamm.runtime.core import Batch
from klamm.scheduler.handlers import leases
from klamm.scheduler.state import State
from klamm.scheduler.state.executors import Executor
from klamm.scheduler.state.jobs import Job, Placement
from klamm.scheduler.state.pool import Pool
from klamm_schemas.private.leases import STANDBY_PROTOCOL, End

_SHORT_MS = 50
_SHORTEST_MS = 4
"""An attempt costs its node about this much, however soon its process exits."""
_LEAST_SHORT_RUNS = 8
_AHEAD_MS = 400
_MOST_ON_A_NODE = 400


def note_end(job: Job, placement: Placement, end: End) -> None:
    """Both times are by the node's clock, so a report that was held back does not count."""
    run_time_ms = end.at_ms - (placement.record.started_at_ms or 0)
    if end.state == "succeeded" and 0 <= run_time_ms <= _SHORT_MS:
        job.short_runs_ms = (*job.short_runs_ms, run_time_ms)[-_LEAST_SHORT_RUNS:]
    else:
        job.short_runs_ms = ()


def top_up(state: State, pool: Pool, batch: Batch) -> None:
    """Call this once all that has room is placed."""
    line = pool.only_line()
    job = line.head if line and len(line.ranks) == 1 else None
    if job is None or len(job.short_runs_ms) < _LEAST_SHORT_RUNS or not _may_have_standbys(job):
        return
    if pool.definition_of(job.demand.queue).budget:
        # They would start after it is spent.
        return
    run_time_ms = max(_SHORTEST_MS, sum(job.short_runs_ms) // _LEAST_SHORT_RUNS)
    rooms = Counter(each.node for each in job.placements.values() if not each.is_leaving)
    standing_by = Counter(each.node for each in job.standbys.values())
    for key, count in rooms.items():
        node = pool.nodes.by_key.get(key)
        if node is None or node.spec.protocol < STANDBY_PROTOCOL or node in pool.holds.on:
            continue
        wanted = min(count * _AHEAD_MS // run_time_ms, _MOST_ON_A_NODE)
        # In lots, since each top-up costs a transaction.
        if standing_by[key] <= wanted // 2 and (
            more := min(wanted - standing_by[key], job.pending)
        ):
            leases.lease_standbys(state, job, node, more, batch)


def hand_over(state: State, executor: Executor, left: Placement, end: End, batch: Batch) -> None:
    """Gives the room that an attempt has left to a standby, if its job has one there."""
    record = left.record
    if end.successor and (standby := executor.standbys.get(end.successor)):
        placement = leases.give_room(state, executor, standby, batch)
        if record.stop_as:
            # The executor had not heard yet that the room was wanted.
            leases.revoke(state, placement, record.stop_as, record.stop_cause, batch)
    elif not record.stop_as and (standby := _last_standby(state, left)):
        # The attempt has failed, or had ended before the standbys arrived.
        leases.start_standby(state, executor, standby, batch)


def _last_standby(state: State, left: Placement) -> Placement | None:
    """The last, since the executor may have started the first ones by now."""
    job = left.job
    if job is None or not job.standbys:
        return None
    node = state.pools[job.work.pool].nodes.by_key.get(left.node)
    if node is None or not node.has_room(job.needs):
        return None
    here = (each for each in reversed(job.standbys.values()) if each.node == left.node)
    return next((each for each in here if not each.is_leaving), None)


def _may_have_standbys(job: Job) -> bool:
    """A lease names its GPUs. A retry may have to keep off the node, as may all before a drain."""
    has_wishes = job.demand.failed_on or job.demand.avoid or job.avoided
    return not has_wishes and GPU not in dict(job.needs.resources_milli)
