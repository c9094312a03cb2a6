"""The cluster's nodes, and how much of each other pods leave to Klamm."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from klamm.executor.drivers.kubernetes.api import Object
from klamm_schemas.pod_requests import amounts, requests_of
from klamm_schemas.private.leases import NodeSpec
from klamm_schemas.private.spec import PROTOCOL, Feature
from klamm_schemas.taints import Taints

_NOT_READY = "node.kubernetes.io/not-ready"


class KubeNode(NamedTuple):
    allocatable: Counter[str]
    most_pods: int
    labels: dict[str, str]
    taints: Taints
    address: str


class ReadyNodes:
    """The nodes that are ready and not cordoned."""

    def __init__(self, changed: asyncio.Event, on_silence: Callable[[str], None]) -> None:
        self.by_name: dict[str, KubeNode] = {}
        self.silent: set[str] = set()
        """Those from whose kubelet Kubernetes has not heard for too long."""
        self._on_silence = on_silence
        self._changed = changed

    def known(self) -> Iterable[str]:
        return (f"/{name}" for name in self.by_name)

    def put(self, key: str, item: Object) -> None:
        spec, status = item.get("spec", {}), item.get("status", {})
        conditions = {c["type"]: c["status"] for c in status.get("conditions", ())}
        if conditions.get("Ready") != "Unknown":
            self.silent.discard(key[1:])
        elif key[1:] not in self.silent:
            self.silent.add(key[1:])
            self._on_silence(key[1:])
        if spec.get("unschedulable") or conditions.get("Ready") != "True":
            self.drop(key, None)
            return
        allocatable = amounts(status.get("allocatable"))
        addresses = [a["address"] for a in status.get("addresses", ()) if a["type"] == "InternalIP"]
        kube_node = KubeNode(
            allocatable,
            allocatable.pop("pods", 110_000) // 1000,
            item["metadata"].get("labels", {}),
            # That one only repeats the condition, and lags behind it.
            tuple(
                (taint["key"], taint.get("value", ""), taint["effect"])
                for taint in spec.get("taints", ())
                if taint["key"] != _NOT_READY
            ),
            addresses[0] if addresses else "",
        )
        if self.by_name.get(key[1:]) != kube_node:
            self.by_name[key[1:]] = kube_node
            self._changed.set()

    def drop(self, key: str, last: Object | None) -> None:
        if self.by_name.pop(key[1:], None):
            self._changed.set()


class PodsByNode:
    """Every pod that is on a node and has not ended, whoever made it."""

    def __init__(self, changed: asyncio.Event) -> None:
        self.by_node: defaultdict[str, dict[str, Counter[str]]] = defaultdict(dict)
        self._nodes: dict[str, str] = {}
        self._changed = changed

    def known(self) -> Iterable[str]:
        return self._nodes

    def put(self, key: str, item: Object) -> None:
        node, requests = item["spec"]["nodeName"], requests_of(item["spec"])
        if self._nodes.get(key) != node or self.by_node[node][key] != requests:
            self.drop(key, None)
            self._nodes[key], self.by_node[node][key] = node, requests
            self._changed.set()

    def drop(self, key: str, last: Object | None) -> None:
        if node := self._nodes.pop(key, None):
            del self.by_node[node][key]
            if not self.by_node[node]:
                del self.by_node[node]
            self._changed.set()


def offered(
    ready_nodes: ReadyNodes,
    pods_by_node: PodsByNode,
    is_leased: Callable[[str], bool],
    features: tuple[Feature, ...],
) -> list[NodeSpec]:
    """Returns the nodes, less what other pods request. The scheduler counts leased pods itself."""
    nodes = []
    for name, kube_node in sorted(ready_nodes.by_name.items()):
        others = (r for key, r in pods_by_node.by_node.get(name, {}).items() if not is_leased(key))
        left = tuple(sorted((kube_node.allocatable - sum(others, Counter())).items()))
        nodes.append(
            NodeSpec(
                name,
                left,
                kube_node.labels,
                features,
                kube_node.taints,
                kube_node.address,
                PROTOCOL,
            )
        )
    return nodes
