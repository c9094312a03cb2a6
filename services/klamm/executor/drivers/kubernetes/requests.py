"""Kubernetes' amounts of resources, in Klamm's names and thousandths."""

from collections import Counter
from collections.abc import Mapping

from klamm.executor.drivers.kubernetes.api import Object
from klamm_schemas.quantities import parse_quantity, to_milli

GPU = "nvidia.com/gpu"


def amounts(quantities: Mapping[str, str] | None) -> Counter[str]:
    pairs = (quantities or {}).items()
    return Counter({"gpu" if n == GPU else n: to_milli(parse_quantity(q)) for n, q in pairs})


def requests_of(spec: Object) -> Counter[str]:
    """As the kubelet counts them. Init containers run one by one, beside the sidecars so far."""
    sidecars: Counter[str] = Counter()
    peak: Counter[str] = Counter()
    for container in spec.get("initContainers", ()):
        if container.get("restartPolicy") == "Always":
            sidecars += _own(container)
        else:
            peak |= sidecars + _own(container)
    running = sum(map(_own, spec["containers"]), sidecars)
    return (peak | running | _own(spec)) + amounts(spec.get("overhead"))


def _own(part: Object) -> Counter[str]:
    resources = part.get("resources", {})
    return amounts(resources.get("limits", {}) | resources.get("requests", {}))
