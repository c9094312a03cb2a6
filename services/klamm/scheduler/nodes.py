"""The open nodes of one pool: which have room for an attempt, and whether any ever could."""

from collections import Counter
from collections.abc import Iterator

from sortedcontainers import SortedList

from klamm.model import fit
from klamm.model.fit import GPU
from klamm.scheduler.jobs import NodeKey, Occupant
from klamm.scheduler.room import Room
from klamm_schemas.private.leases import AttemptId, Node
from klamm_schemas.private.messages import Wait
from klamm_schemas.private.spec import Needs
from klamm_schemas.taints import untolerated

_Slack = tuple[int, int, int, NodeKey]
_LOWEST = -(2**80)
_NO_NODE = ("", "")


class Host:
    """A node, and what is on it."""

    __slots__ = ("key", "node", "occupants", "room")

    def __init__(self, executor: str, node: Node) -> None:
        self.key = (executor, node.name)
        self.node = node
        self.room = Room(node.resources_milli)
        self.occupants: dict[AttemptId, Occupant] = {}

    @property
    def slack(self) -> _Slack:
        free = self.room.free
        return free.get(GPU, 0), free.get("cpu", 0), free.get("memory", 0), self.key

    @property
    def unbroken_gpus(self) -> int:
        """All of its devices, if none is in use."""
        return 0 if self.room.in_use else self.room.devices

    def room_at(self, at_ms: float) -> Room:
        """What is sure to be free by then. Attempts that are leaving count as gone at any time."""
        room = self.room.copy()
        for occupant in self.occupants.values():
            if occupant.until_ms <= at_ms:
                room.take(occupant.placement.resources_milli, occupant.placement.gpus, -1)
        return room

    def has_room(self, needs: Needs) -> bool:
        return (
            self.room.lack(needs.resources_milli) is None and fit.mismatch(self.node, needs) is None
        )

    def fault(self, needs: Needs) -> str | None:
        return fit.fault(self.node, needs)

    def is_last_resort(self, needs: Needs) -> bool:
        return bool(self.node.taints) and any(untolerated(self.node.taints, needs.tolerations))

    def domain(self, needs: Needs) -> str:
        return fit.domain(self.node, needs)


class Nodes:
    def __init__(self, pool: str) -> None:
        self._pool = pool
        self.hosts: dict[NodeKey, Host] = {}
        self.total: Counter[str] = Counter()
        self.unbroken_gpus = 0
        self._by_slack: SortedList[_Slack] = SortedList()

    def add(self, host: Host) -> None:
        self.hosts[host.key] = host
        self.total.update(dict(host.node.resources_milli))
        self._index(host)

    def remove(self, key: NodeKey) -> None:
        host = self.hosts.pop(key)
        self.total.subtract(dict(host.node.resources_milli))
        self._unindex(host)

    def charge(self, occupant: Occupant, sign: int) -> None:
        """An attempt can outlive its node's listing, and then takes nobody's room."""
        if host := self.hosts.get(occupant.node):
            self._unindex(host)
            host.room.take(occupant.placement.resources_milli, occupant.placement.gpus, sign)
            self._index(host)
            if sign > 0:
                host.occupants[occupant.attempt] = occupant
            else:
                del host.occupants[occupant.attempt]

    def _index(self, host: Host) -> None:
        self._by_slack.add(host.slack)
        self.unbroken_gpus += host.unbroken_gpus

    def _unindex(self, host: Host) -> None:
        self._by_slack.remove(host.slack)
        self.unbroken_gpus -= host.unbroken_gpus

    def with_room(self, needs: Needs, skip: "set[Host] | None" = None) -> Iterator[Host]:
        """The best fit first: by the least free GPU, then CPU, then memory.

        The caller may add the latest to `skip`, to pass over all others with just as much free.
        """
        wanted = dict(needs.resources_milli)
        cpu, memory = wanted.get("cpu", _LOWEST), wanted.get("memory", _LOWEST)
        start: _Slack | None = (wanted.get(GPU, _LOWEST), cpu, _LOWEST, _NO_NODE)
        while start is not None:
            candidates, start = self._by_slack.irange(start), None
            for free_gpu, free_cpu, free_memory, key in candidates:
                if free_cpu < cpu:
                    # Jump over the full nodes with this much GPU.
                    start = (free_gpu, cpu, _LOWEST, _NO_NODE)
                    break
                if free_memory < memory:
                    start = (free_gpu, free_cpu, memory, _NO_NODE)
                    break
                if (host := self.hosts[key]).has_room(needs):
                    yield host
                    if skip and host in skip:
                        start = (free_gpu, free_cpu, free_memory + 1, _NO_NODE)
                        break

    def emptiest(self, needs: Needs) -> Iterator[Host]:
        """Those that could hold an attempt once they have room."""
        hosts = (self.hosts[slack[-1]] for slack in reversed(self._by_slack))
        return (host for host in hosts if host.fault(needs) is None)

    def obstacle(self, needs: Needs) -> Wait | None:
        # The search ends at the first that fits, which is likeliest among the emptiest.
        nodes = (self.hosts[slack[-1]].node for slack in reversed(self._by_slack))
        return fit.obstacle(self._pool, ((node, 1) for node in nodes), needs)
