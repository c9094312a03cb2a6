"""When a job may use a node on which room is held for another.

It may if it is over by the time that the holder could start, or if it leaves all that the holder
will need then. `klamm.model.backfill` says whose word counts for the first.
"""

from klamm.scheduler.state.holds import Hold, Holds
from klamm.scheduler.state.jobs import Job
from klamm.scheduler.state.nodes import Node
from klamm.scheduler.state.queues import Line


def spare(node: Node, line: Line, holds: Holds, now_ms: int) -> int:
    """How many attempts of the line's head the node can take now."""
    job = line.head
    resources = job.needs.resources_milli
    copies = node.room.copies(resources)
    if node not in holds.on:
        return copies
    delayed = [hold for hold in holds.binding(node, line) if would_delay(job, hold, now_ms)]
    if not delayed:
        return copies

    start_ms = min(hold.start_ms for hold in delayed)
    room_then = node.room_without(lambda placement: placement.is_due_by(start_ms, now_ms))
    wanted = dict(resources)
    for hold in delayed:
        held = hold.job.needs.resources_milli
        contested = tuple((name, amount) for name, amount in held if name in wanted)
        if not room_then.try_take(contested, hold.members[node]):
            return 0
    return min(copies, room_then.copies(resources))


def would_delay(job: Job, hold: Hold, now_ms: int) -> bool:
    """Whether the job's attempts could still be there when the room is needed."""
    if hold.forecast is None:
        return True
    return not hold.forecast.lets_pass(job.length, now_ms)
