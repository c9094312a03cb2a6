"""Kubernetes' amounts of resources, in Klamm's names and thousandths."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from klamm_schemas.quantities import parse_quantity, to_milli

GPU = "nvidia.com/gpu"


def amounts(quantities: Mapping[str, str] | None) -> Counter[str]:
    milli: Counter[str] = Counter()
    for kubernetes_name, quantity in (quantities or {}).items():
        name = "gpu" if kubernetes_name == GPU else kubernetes_name
        milli[name] = to_milli(parse_quantity(quantity))
    return milli


def requests_of(spec: Mapping[str, Any]) -> Counter[str]:
    """Adds up a pod's requests as the kubelet does.

    Init containers run one at a time, each beside the sidecars that come before it.
    """
    sidecars: Counter[str] = Counter()
    peak: Counter[str] = Counter()
    for container in spec.get("initContainers", ()):
        if container.get("restartPolicy") == "Always":
            sidecars += _own(container)
        else:
            peak |= sidecars + _own(container)
    running = sum(map(_own, spec["containers"]), sidecars)
    return (peak | running | _own(spec)) + amounts(spec.get("overhead"))


def _own(part: Mapping[str, Any]) -> Counter[str]:
    resources = part.get("resources", {})
    return amounts(resources.get("limits", {}) | resources.get("requests", {}))


def requests_beside_first(spec: Mapping[str, Any]) -> Counter[str]:
    """Of the sidecars and the further containers, which run at the same time as the first."""
    sidecars = [c for c in spec.get("initContainers", ()) if c.get("restartPolicy") == "Always"]
    return sum(map(_own, [*sidecars, *spec["containers"][1:]]), Counter())
