"""When a job may use a node on which room is held for another.

It may if its timeout has it gone by the time that the holder could start, or if it leaves all that
the holder will need then.
"""

from klamm.scheduler.state.holds import NEVER, Holds
from klamm.scheduler.state.nodes import Node
from klamm.scheduler.state.queues import Line


def spare(node: Node, line: Line, holds: Holds, now_ms: int) -> int:
    """How many attempts of the line's head the node can take now."""
    work = line.head.work
    resources = work.needs.resources_milli
    copies = node.room.copies(resources)
    binding = holds.binding(node, line)
    if not binding:
        return copies

    # A holder whose start is unknown could start at any moment.
    start_ms = min(0 if hold.start_ms == NEVER else hold.start_ms for hold in binding)
    if work.runtime_ms is not None and now_ms + work.runtime_ms <= start_ms:
        return copies

    room_then = node.room_at(start_ms)
    wanted = dict(resources)
    for hold in binding:
        held = hold.job.needs.resources_milli
        contested = tuple((name, amount) for name, amount in held if name in wanted)
        if not room_then.try_take(contested, hold.members[node]):
            return 0
    return min(copies, room_then.copies(resources))
