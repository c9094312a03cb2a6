"""The open nodes of one pool, sorted so that the best fit is found without a scan."""

from collections import Counter
from collections.abc import Callable, Container, Iterator

from msgspec import Struct
from sortedcontainers import SortedList

from klamm.model import fit
from klamm.model.filters import first_mismatch
from klamm.model.room import GPU, Room
from klamm.scheduler.state.jobs import NodeKey, Placement
from klamm_schemas.private.leases import AttemptId, NodeSpec
from klamm_schemas.private.messages import Wait
from klamm_schemas.private.spec import Needs

_ANY = -(2**80)
"""Less than any amount that is free, even on a node that is overfull."""


class Slack(Struct, frozen=True, order=True, gc=False):
    """Sorts nodes by what they have free, the fullest first."""

    gpu: int
    cpu: int
    memory: int = _ANY
    node: NodeKey = NodeKey("", "")


class Node:
    """A node, and what is on it."""

    __slots__ = ("key", "placements", "room", "spec")

    def __init__(self, executor: str, spec: NodeSpec) -> None:
        self.key = NodeKey(executor, spec.name)
        self.spec = spec
        self.room = Room(spec.resources_milli)
        self.placements: dict[AttemptId, Placement] = {}

    @property
    def slack(self) -> Slack:
        free = self.room.free
        return Slack(free.get(GPU, 0), free.get("cpu", 0), free.get("memory", 0), self.key)

    @property
    def unbroken_gpus(self) -> int:
        """All of its devices if none is in use, and otherwise none."""
        return 0 if self.room.in_use else self.room.devices

    def room_without(self, is_gone: Callable[[Placement], bool]) -> Room:
        room = self.room.copy()
        for placement in self.placements.values():
            if is_gone(placement):
                room.take(placement.record.resources_milli, placement.record.gpus, -1)
        return room

    def has_room(self, needs: Needs) -> bool:
        """Whether it has the resources free, and passes every filter."""
        return not (self.room.lack(needs.resources_milli) or first_mismatch(self.spec, needs))

    def could_hold(self, needs: Needs) -> bool:
        """Whether it would have room if it were empty."""
        return fit.fault(self.spec, needs) is None

    def domain(self, needs: Needs) -> fit.Domain:
        return fit.domain(self.spec, needs)


class Nodes:
    def __init__(self, pool: str) -> None:
        self._pool = pool
        self.by_key: dict[NodeKey, Node] = {}
        self.total: Counter[str] = Counter()
        """Their resources together."""
        self.unbroken_gpus = 0
        self._sorted: SortedList[Slack] = SortedList()
        self._unsorted: dict[Node, Slack] = {}
        """The nodes whose room has changed since the last search, each as it is still sorted."""
        self._best_fit: tuple[Needs, Node] | None = None
        """Of the last search. Filling that node only makes it fit better, while it has room."""

    @property
    def _by_slack(self) -> SortedList[Slack]:
        while self._unsorted:
            node, before = self._unsorted.popitem()
            self._sorted.remove(before)
            self._sorted.add(node.slack)
        return self._sorted

    def add(self, node: Node) -> None:
        self._best_fit = None
        self.by_key[node.key] = node
        self.total.update(dict(node.spec.resources_milli))
        self._sorted.add(node.slack)
        self.unbroken_gpus += node.unbroken_gpus

    def remove(self, key: NodeKey) -> None:
        self._best_fit = None
        node = self.by_key.pop(key)
        self.total.subtract(dict(node.spec.resources_milli))
        self._by_slack.remove(node.slack)
        self.unbroken_gpus -= node.unbroken_gpus

    def add_placement(self, placement: Placement) -> None:
        """An attempt can be on a node that is not open, and then takes nobody's room."""
        if node := self.by_key.get(placement.node):
            self._take(node, placement, 1)
            node.placements[placement.attempt] = placement

    def remove_placement(self, placement: Placement) -> None:
        if node := self.by_key.get(placement.node):
            self._take(node, placement, -1)
            del node.placements[placement.attempt]

    def with_room(self, needs: Needs, skip_equals_of: Container[Node] = ()) -> Iterator[Node]:
        """The best fit first: by the least free GPU, then CPU, then memory.

        The caller may add the latest node to `skip_equals_of`, to pass over all others that have
        just as much free.
        """
        last_needs, best = self._best_fit or (None, None)
        if best and last_needs is needs and not best.room.lack(needs.resources_milli):
            yield best
        else:
            best = None
        for node in self._search(needs, skip_equals_of):
            if best is None:
                self._best_fit, best = (needs, node), node
                yield node
            elif node is not best:
                yield node

    def _search(self, needs: Needs, skip_equals_of: Container[Node]) -> Iterator[Node]:
        wanted = dict(needs.resources_milli)
        cpu, memory = wanted.get("cpu", _ANY), wanted.get("memory", _ANY)
        jump_to: Slack | None = Slack(wanted.get(GPU, _ANY), cpu)
        while jump_to is not None:
            candidates = self._by_slack.irange(jump_to)
            jump_to = None
            for free in candidates:
                if free.cpu < cpu:
                    jump_to = Slack(free.gpu, cpu)
                    break
                if free.memory < memory:
                    jump_to = Slack(free.gpu, free.cpu, memory)
                    break
                node = self.by_key[free.node]
                if not node.has_room(needs):
                    continue
                yield node
                if node in skip_equals_of:
                    jump_to = Slack(free.gpu, free.cpu, free.memory + 1)
                    break

    def room_for(self, needs: Needs) -> dict[Node, int]:
        """How many attempts each node with room could take, in no particular order."""
        wanted = dict(needs.resources_milli)
        too_full = self._by_slack.bisect_left(Slack(wanted.get(GPU, 0), wanted.get("cpu", _ANY)))
        # The index costs more for each node than a scan does, and pays only in a full pool.
        is_full = 2 * too_full > len(self.by_key)
        room = {}
        for node in self.with_room(needs) if is_full else self.by_key.values():
            copies = node.room.copies(needs.resources_milli)
            if copies and not first_mismatch(node.spec, needs):
                room[node] = copies
        return room

    def that_could_hold(self, needs: Needs, without: Container[str] = ()) -> Iterator[Node]:
        """The emptiest first. `without` has the names of nodes to leave out."""
        return (node for node in self._emptiest(without) if node.could_hold(needs))

    def why_unschedulable(self, needs: Needs, without: Container[str] = ()) -> Wait | None:
        # The search ends at the first that fits, which is likeliest among the emptiest.
        one_of_each = ((node.spec, 1) for node in self._emptiest(without))
        return fit.why_unschedulable(self._pool, one_of_each, needs)

    def why_unschedulable_in_time(self, needs: Needs, too_late: frozenset[str]) -> Wait | None:
        """`too_late` has the names of the nodes that are drained before an attempt is over."""
        wait = self.why_unschedulable(needs)
        if wait is None and too_late and self.why_unschedulable(needs, without=too_late):
            return Wait(
                "NodesDraining",
                f"waits for nodes of pool {self._pool} that are to be drained: "
                "it needs a timeout that ends before then",
            )
        return wait

    def _emptiest(self, without: Container[str]) -> Iterator[Node]:
        keys = (slack.node for slack in reversed(self._by_slack))
        return (self.by_key[key] for key in keys if key.name not in without)

    def _take(self, node: Node, placement: Placement, sign: int) -> None:
        if node not in self._unsorted:
            self._unsorted[node] = node.slack
        if self._best_fit and (sign < 0 or self._best_fit[1] is not node):
            self._best_fit = None
        record = placement.record
        unbroken_before = node.unbroken_gpus if record.gpus else 0
        node.room.take(record.resources_milli, record.gpus, sign)
        if record.gpus:
            self.unbroken_gpus += node.unbroken_gpus - unbroken_before
