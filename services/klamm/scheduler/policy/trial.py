"""A group of nodes as they would be without some victims, and whether a job would then fit."""

from collections import Counter
from collections.abc import Container, Iterator

from klamm.model.room import Room
from klamm.model.what_if import WhatIf
from klamm.scheduler.policy import topology
from klamm.scheduler.policy.victims import Victim
from klamm.scheduler.state.jobs import Placement
from klamm.scheduler.state.nodes import Node
from klamm.scheduler.state.pool import Pool
from klamm.scheduler.state.queues import Line, PoolQueue


class Trial:
    """It works on copies of the nodes' room, and charges the queues through `what_if`."""

    def __init__(
        self,
        line: Line,
        pool: Pool,
        nodes: list[Node],
        above_share: Container[PoolQueue],
        what_if: WhatIf,
    ) -> None:
        self._line = line
        self._resources = line.shape.needs.resources_milli
        self._wanted = line.head.members
        self._pool = pool
        self._above_share = above_share
        self._what_if = what_if
        self._rooms = {node: node.room_without(lambda each: each.is_leaving) for node in nodes}
        self._copies = Counter({node: self._copies_on(node) for node in nodes})
        self._total = self._copies.total()

    @property
    def fits(self) -> bool:
        return self._total >= self._wanted

    def take(self, victim: Victim) -> None:
        self._move(victim, -1)

    def put_back(self, victim: Victim) -> None:
        self._move(victim, 1)

    def members(self) -> Counter[Node]:
        """Where the job's attempts would go, once it fits."""
        return topology.best_fit(+self._copies, self._line.shape.needs)

    def would_gain_from(self, victim: Victim) -> bool:
        """Whether the victim has something of which a node lacks enough for one more attempt."""
        victim_has = dict(victim.job.needs.resources_milli)
        for node, _ in self._on_these_nodes(victim):
            if node in self._pool.holds.on:
                return True
            if any(name in victim_has for name in self._scarcest(self._rooms[node])):
                return True
        return False

    def _scarcest(self, room: Room) -> Iterator[str]:
        fitting = room.copies(self._resources)
        for name, amount in self._resources:
            if room.copies(((name, amount),)) == fitting:
                yield name

    def _move(self, victim: Victim, sign: int) -> None:
        queue = self._pool.queues[victim.job.demand.queue]
        self._what_if.add(queue.charge, victim.job, sign * len(victim.placements))
        for node, placement in self._on_these_nodes(victim):
            self._rooms[node].take(placement.record.resources_milli, placement.record.gpus, sign)
            self._total -= self._copies[node]
            self._copies[node] = self._copies_on(node)
            self._total += self._copies[node]

    def _on_these_nodes(self, victim: Victim) -> Iterator[tuple[Node, Placement]]:
        for placement in victim.placements:
            node = self._pool.nodes.by_key.get(placement.node)
            if node and node in self._rooms:
                yield node, placement

    def _copies_on(self, node: Node) -> int:
        """Beyond what is held. A queue that may lose its attempts keeps no reservation either."""
        room = self._rooms[node]
        for hold in self._pool.holds.binding(node, self._line):
            if hold.line is None or hold.line.queue not in self._above_share:
                room = room.copy()
                if not room.try_take(hold.job.needs.resources_milli, hold.members[node]):
                    return 0
        return min(room.copies(self._resources), self._wanted)
