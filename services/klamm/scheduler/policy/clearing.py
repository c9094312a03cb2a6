"""Finds room for a proposed job's attempts one by one, each where it costs the least."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import NamedTuple

from klamm.model.numbers import earliest
from klamm.model.room import Room
from klamm.scheduler.policy import backfill, topology
from klamm.scheduler.policy.placement import find
from klamm.scheduler.policy.victims import (
    Cost,
    Victim,
    cost_of,
    largest_first,
    nearly_done_until_ms,
    victim_of,
)
from klamm.scheduler.state import State
from klamm.scheduler.state.jobs import Placement
from klamm.scheduler.state.nodes import Node
from klamm.scheduler.state.queues import Line
from klamm_schemas.private.proposals import Victims


class Spot(NamedTuple):
    """Room for one attempt."""

    node: Node
    victims: list[Placement]


class _Offer(NamedTuple):
    cost: Cost
    position: int
    node: Node


class _Tally:
    """What has been counted on so far, in one domain."""

    def __init__(self, gone: Iterable[Placement]) -> None:
        self.gone = set(gone)
        self.placed: Counter[Node] = Counter()
        self.slots_taken: Counter[str] = Counter()
        self.freed_milli: dict[str, Counter[str]] = defaultdict(Counter)
        """By queue."""


class Clearing:
    def __init__(
        self, line: Line, state: State, victims: Victims, slots: Mapping[str, int], now_ms: int
    ) -> None:
        """`slots` says how many attempts of each job may go, by uid."""
        self._line = line
        self._job = line.head
        self._pool = pool = state.pools[line.head.work.pool]
        self._borrowed_milli = victims.borrowed_milli
        self._slots = slots
        self._now_ms = now_ms
        self.retry_at_ms: int | None = None
        """When the first attempt that was spared for now may be preempted."""
        earmarks = chain.from_iterable(pool.holds.earmarks.values())
        self._leaving = [*pool.leaving, *chain.from_iterable(hold.victims for hold in earmarks)]
        self._candidates: dict[Node, list[Victim]] = defaultdict(list)
        for victim in self._victims(state):
            for key in dict.fromkeys(placement.node for placement in victim.placements):
                if node := pool.nodes.by_key.get(key):
                    self._candidates[node].append(victim)

    def spots(self, wanted: int) -> list[Spot]:
        """As many as there are, up to that number. All or none of those that start together."""
        needs = self._job.needs
        if needs.levels and (free := find(self._line, self._pool, self._now_ms).assignments):
            return [Spot(node, []) for node, _ in free]
        domains = chain.from_iterable(topology.domains_by_level(self._nodes(wanted), needs))
        found = (self._spots_on(nodes, wanted) for nodes in domains)
        whole = [spots for spots in found if len(spots) >= self._job.members]
        return min(whole, key=lambda spots: sum(len(spot.victims) for spot in spots), default=[])

    def _victims(self, state: State) -> list[Victim]:
        """The lowest priority first, then the least work lost."""
        found: list[Victim] = []
        leaving = set(self._leaving)
        for uid in self._slots:
            job = state.jobs.get(uid)
            if job is None or job.work.pool != self._pool.name:
                continue
            staying = [each for each in reversed(job.placements.values()) if each not in leaving]
            if not staying:
                continue
            groups = [staying] if job.needs.gang else [[each] for each in staying]
            for members in groups:
                if until_ms := nearly_done_until_ms(job, members, self._pool, self._now_ms):
                    self.retry_at_ms = earliest(self.retry_at_ms, until_ms)
                else:
                    found.append(victim_of(job, members, self._pool, self._now_ms))
        return sorted(found, key=lambda victim: (victim.job.priority, victim.waste))

    def _nodes(self, wanted: int) -> Iterator[Node]:
        """Those that have room, are about to, or could be made to."""
        needs, avoided, nodes = self._job.needs, self._job.avoided, self._pool.nodes
        with_room = nodes.with_room(needs)
        if not (needs.gang_label or needs.levels):
            with_room = islice(with_room, wanted + len(self._pool.holds.on) + len(avoided))
        vacated = (nodes.by_key.get(placement.node) for placement in self._leaving)
        for node in dict.fromkeys(chain(with_room, vacated, self._candidates)):
            if node and node.could_hold(needs) and node.spec.name not in avoided:
                yield node

    def _spots_on(self, nodes: list[Node], wanted: int) -> list[Spot]:
        tally = _Tally(self._leaving)
        offers = [_Offer(cost_of([]), position, node) for position, node in enumerate(nodes)]
        spots: list[Spot] = []
        while offers and len(spots) < wanted:
            # A node's cost is worked out again as it comes up, since each spot changes the others.
            offer = offers[0]
            victims = self._cheapest_on(offer.node, tally)
            if victims is None:
                heapq.heappop(offers)
            elif cost_of(victims) > offer.cost:
                heapq.heapreplace(offers, offer._replace(cost=cost_of(victims)))
            else:
                spots.append(self._take(offer.node, victims, tally))
                heapq.heapreplace(offers, offer._replace(cost=cost_of([])))
        return spots

    def _take(self, node: Node, victims: list[Victim], tally: _Tally) -> Spot:
        tally.placed[node] += 1
        for victim in victims:
            tally.gone.update(victim.placements)
            _count(victim, tally.slots_taken, tally.freed_milli[victim.job.demand.queue])
        return Spot(node, [placement for victim in victims for placement in victim.placements])

    def _cheapest_on(self, node: Node, tally: _Tally) -> list[Victim] | None:
        """The victims that make room for one more attempt there. None if there are none such."""
        room = node.room_without(lambda placement: placement in tally.gone)
        if self._fits(node, room, [], tally):
            return []
        candidates = [
            v for v in self._candidates.get(node, ()) if v.placements[0] not in tally.gone
        ]
        found = self._fewest(node, room, candidates, tally)
        if found and cost_of(found).attempts > 1:
            larger = self._fewest(node, room, largest_first(candidates, self._job.needs), tally)
            if larger and cost_of(larger) < cost_of(found):
                return larger
        return found

    def _fewest(
        self, node: Node, room: Room, candidates: list[Victim], tally: _Tally
    ) -> list[Victim] | None:
        """Take victims in this order until it fits, then spare all that it can do without."""
        taken: list[Victim] = []
        for victim in candidates:
            if self._may_take(victim, taken, tally):
                taken.append(victim)
                if self._fits(node, room, taken, tally):
                    break
        else:
            return None
        for victim in reversed(taken[:-1]):
            others = [other for other in taken if other is not victim]
            if self._fits(node, room, others, tally):
                taken = others
        return taken

    def _may_take(self, victim: Victim, taken: list[Victim], tally: _Tally) -> bool:
        uid, queue = victim.job.uid, victim.job.demand.queue
        slots = Counter({uid: tally.slots_taken[uid]})
        freed_milli = tally.freed_milli[queue].copy()
        for other in taken:
            if other.job.demand.queue == queue:
                _count(other, slots, freed_milli)
        if slots[uid] + len(victim.placements) > self._slots[uid]:
            return False
        if queue not in self._borrowed_milli:
            return True
        return any(freed_milli[name] < amount for name, amount in self._borrowed_milli[queue])

    def _fits(self, node: Node, room: Room, victims: list[Victim], tally: _Tally) -> bool:
        room = room.copy()
        for placement in chain.from_iterable(victim.placements for victim in victims):
            if placement.node == node.key:
                room.take(placement.record.resources_milli, placement.record.gpus, -1)
        for hold in self._pool.holds.binding(node, self._line):
            if not backfill.would_delay(self._job, hold, self._now_ms):
                continue
            if not room.try_take(hold.job.needs.resources_milli, hold.members[node]):
                return False
        return room.copies(self._job.needs.resources_milli) > tally.placed[node]


def _count(victim: Victim, slots: Counter[str], freed_milli: Counter[str]) -> None:
    slots[victim.job.uid] += len(victim.placements)
    for name, amount in victim.job.needs.resources_milli:
        freed_milli[name] += amount * len(victim.placements)
