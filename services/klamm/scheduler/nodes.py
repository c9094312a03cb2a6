"""The nodes of one pool: where an attempt fits best, and whether it could ever fit."""

from collections.abc import Mapping
from functools import lru_cache

from sortedcontainers import SortedList

from klamm_schemas.private.leases import Node
from klamm_schemas.private.messages import Wait
from klamm_schemas.private.plan import Amounts, Needs
from klamm_schemas.quantities import format_milli

NodeKey = tuple[str, str]
"""The executor's name and the node's."""

_Slack = tuple[int, int, int, NodeKey]
_LOWEST = -(2**80)
_NO_NODE = ("", "")


class Host:
    """A node, and what is free on it."""

    __slots__ = ("free", "key", "node")

    def __init__(self, executor: str, node: Node) -> None:
        self.key = (executor, node.name)
        self.node = node
        self.free = dict(node.resources_milli)

    @property
    def slack(self) -> _Slack:
        free = self.free
        return free.get("gpu", 0), free.get("cpu", 0), free.get("memory", 0), self.key

    def has_room(self, needs: Needs) -> bool:
        return _fault(self.node, self.free, needs) is None


class Nodes:
    def __init__(self, pool: str) -> None:
        self._pool = pool
        self.hosts: dict[NodeKey, Host] = {}
        self._by_slack: SortedList[_Slack] = SortedList()

    def add(self, host: Host) -> None:
        self.hosts[host.key] = host
        self._by_slack.add(host.slack)

    def remove(self, key: NodeKey) -> None:
        self._by_slack.remove(self.hosts.pop(key).slack)

    def charge(self, key: NodeKey, resources_milli: Amounts, attempts: int) -> None:
        """An attempt can outlive its node's listing, and then takes nobody's room."""
        if host := self.hosts.get(key):
            self._by_slack.remove(host.slack)
            for name, amount in resources_milli:
                host.free[name] = host.free.get(name, 0) - amount * attempts
            self._by_slack.add(host.slack)

    def best_fit(self, needs: Needs, avoid: str | None = None) -> Host | None:
        """The node with room that has the least free GPU, then CPU, then memory.

        The one named `avoid` is chosen only if no other has room.
        """
        last_resort = None
        wanted = dict(needs.resources_milli)
        cpu = wanted.get("cpu", _LOWEST)
        start: _Slack | None = (wanted.get("gpu", _LOWEST), cpu, _LOWEST, _NO_NODE)
        while start is not None:
            candidates, start = self._by_slack.irange(start), None
            for free_gpu, free_cpu, _, key in candidates:
                if free_cpu < cpu:
                    # Jump over the full nodes with this much GPU.
                    start = (free_gpu, cpu, _LOWEST, _NO_NODE)
                    break
                if self.hosts[key].has_room(needs):
                    if key[1] != avoid:
                        return self.hosts[key]
                    last_resort = self.hosts[key]
        return last_resort

    def obstacle(self, needs: Needs) -> Wait | None:
        """Why no node could hold an attempt even if it were empty."""
        if not self.hosts:
            return Wait("NoNodes", f"waits for a node: pool {self._pool} has none that is ready")
        faults: set[str] = set()
        for host in self.hosts.values():
            fault = _fault(host.node, dict(host.node.resources_milli), needs)
            if fault is None:
                return None
            faults.add(fault)
        lacking = ", ".join(sorted(faults))
        return Wait("NoNodeFits", f"fits no node of pool {self._pool}: it needs {lacking}")


def _fault(node: Node, room: Mapping[str, int], needs: Needs) -> str | None:
    """The first thing that the attempt needs and the node lacks."""
    for name, amount in needs.resources_milli:
        if room.get(name, 0) < amount:
            return _amount(name, amount)
    for label, value in needs.node_selector:
        if node.labels.get(label) != value:
            return f"the label {label}={value}"
    for feature in needs.features:
        if feature not in node.features:
            return f"a node that runs {feature}"
    return None


@lru_cache(maxsize=1024)
def _amount(name: str, milli: int) -> str:
    return f"{name} {format_milli(milli)}"
