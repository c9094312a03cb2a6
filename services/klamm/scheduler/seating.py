"""Chooses the nodes for the job at the head of a line: for one attempt, or for a whole gang."""

from collections import Counter, defaultdict
from typing import NamedTuple

from klamm.model.fit import DEVICE, GPU
from klamm.scheduler.holds import Holds
from klamm.scheduler.nodes import Host, Nodes
from klamm.scheduler.packing import Packing
from klamm.scheduler.room import Gpus
from klamm.scheduler.tenants import Line
from klamm_schemas.private.spec import Amounts

_NODES_COMPARED = 64
_UNBROKEN_SHARE = 1 / 6


class Seat(NamedTuple):
    host: Host
    gpus: Gpus


class Seating:
    def __init__(self, nodes: Nodes, holds: Holds, packing: Packing) -> None:
        self._nodes = nodes
        self._holds = holds
        self._packing = packing

    def find(self, line: Line, now_ms: int) -> list[Seat] | None:
        """None if there is no room, and an empty list if there is, but it is held."""
        return self._gang(line, now_ms) if line.shape.needs.gang else self._single(line, now_ms)

    def _single(self, line: Line, now_ms: int) -> list[Seat] | None:
        needs, demand = line.shape.needs, line.head.demand
        avoid, resources = demand.avoid.get(demand.spans[0][0]), needs.resources_milli
        fallback: list[Seat] | None = None
        best: tuple[tuple[int, float], Seat] | None = None
        compared: set[Host] = set()
        for host in self._nodes.with_room(needs, skip=compared):
            if host in self._holds.on and not self._holds.spare(host, line, now_ms):
                fallback = fallback or []
            elif host.node.name == avoid or host.is_last_resort(needs):
                fallback = fallback or [Seat(host, host.room.pick_gpus(resources))]
            elif not (host.room.free.get(GPU) and self._packing.expects_gpus):
                return [Seat(host, host.room.pick_gpus(resources))]
            else:
                loss, gpus = self._packing.loss(host.room, resources)
                cost = host.unbroken_gpus if self._is_short_of_unbroken() else 0, loss
                best = (cost, Seat(host, gpus)) if best is None or cost < best[0] else best
                compared.add(host)
                if len(compared) == _NODES_COMPARED:
                    break
        return [best[1]] if best else fallback

    def _is_short_of_unbroken(self) -> bool:
        """The last nodes with no GPU in use are kept for the jobs that need a whole one."""
        return self._nodes.unbroken_gpus * DEVICE < _UNBROKEN_SHARE * self._nodes.total[GPU]

    def _gang(self, line: Line, now_ms: int) -> list[Seat] | None:
        """In the domain with the least to spare, on few nodes."""
        needs, avoid = line.shape.needs, set(line.head.demand.avoid.values())
        room: Counter[str] = Counter()
        domains: dict[str, Counter[Host]] = defaultdict(Counter)
        for host in self._nodes.with_room(needs):
            room[host.domain(needs)] += host.room.copies(needs.resources_milli)
            if spare := self._holds.spare(host, line, now_ms):
                domains[host.domain(needs)][host] = spare
        welcoming = (
            Counter(
                {
                    h: n
                    for h, n in hosts.items()
                    if not (h.node.name in avoid or h.is_last_resort(needs))
                }
            )
            for hosts in domains.values()
        )
        for choices in (welcoming, domains.values()):
            if fitting := [hosts for hosts in choices if hosts.total() >= needs.gang]:
                members = _fewest_nodes(min(fitting, key=Counter.total), needs.gang)
                return seats_on(members, needs.resources_milli)
        return [] if max(room.values(), default=0) >= needs.gang else None


def seats_on(members: Counter[Host], resources_milli: Amounts) -> list[Seat]:
    """Each of the nodes must have room for its members."""
    seats = []
    for host, count in members.items():
        room = host.room.copy()
        for _ in range(count):
            seats.append(Seat(host, room.pick_gpus(resources_milli)))
            room.take(resources_milli, seats[-1].gpus)
    return seats


def _fewest_nodes(spare: Counter[Host], wanted: int) -> Counter[Host]:
    """Fills the largest, until the rest fit on one. `spare` has the best fits first."""
    members: Counter[Host] = Counter()
    for host, count in spare.most_common():
        if count >= wanted:
            members[next(h for h, n in spare.items() if n >= wanted and h not in members)] = wanted
            break
        members[host] = count
        wanted -= count
    return members
