"""Where the definitions send a job: to which admission partition, and to which nodes."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from klamm.model.definitions import Definitions
from klamm_schemas.durations import to_ms
from klamm_schemas.private.progress import SchedulerRequest
from klamm_schemas.private.spec import Flavors, Needs
from klamm_schemas.queue import Flavor
from klamm_schemas.taints import to_tolerations


@dataclass(frozen=True, slots=True)
class Route:
    """All of a queue's definition that its jobs must follow when it changes."""

    queue: str
    root: str
    pool: str
    flavors: dict[str, Flavor | None]
    levels: dict[str, tuple[str, ...]]
    """Of the flavors that have a topology."""
    namespaces: frozenset[str] | None
    max_priority: int | None
    max_timeout_ms: int | None
    min_runtime_ms: int
    has_limits: bool = field(compare=False)
    """It only words a passing status, so a change need not touch every job."""
    admits_all: bool = field(compare=False)
    """Whether no job could have to wait for slots. Only a new claim goes by it."""

    def priority(self, asked: int) -> int:
        """A job that was accepted before the limit was set is held to it."""
        return asked if self.max_priority is None else min(asked, self.max_priority)

    def takes(self, namespace: str | None) -> bool:
        return self.namespaces is None or (namespace or "default") in self.namespaces

    def destination(self, needs: Needs, names: Flavors) -> tuple[str, Needs | None]:
        """The pool, and the needs if the flavors add to them."""
        pool, own = self.pool, needs
        labels: dict[str, str] = {}
        tolerations = needs.tolerations
        for name in names:
            flavor = self.flavors.get(name)
            if flavor is None:
                continue
            pool = flavor.pool or pool
            labels |= flavor.node_labels
            tolerations += to_tolerations(flavor.tolerations)
            if needs.levels and name in self.levels:
                needs = _within(needs, self.levels[name])
        if not labels and tolerations == needs.tolerations and needs is own:
            return pool, None
        selector = tuple(sorted((labels | dict(needs.node_selector)).items()))
        return pool, replace(needs, node_selector=selector, tolerations=tolerations)

    def leads_to(self, request: SchedulerRequest, needs: Needs) -> bool:
        return (request.pool, request.needs) == self.destination(needs, request.flavors)


def _within(needs: Needs, levels: tuple[str, ...]) -> Needs:
    """Racks of two blocks may have one name, and only the wider level tells them apart."""
    if needs.levels == levels or not set(needs.levels) <= set(levels):
        return needs
    required = max((levels.index(level) + 1 for level in needs.shared_labels), default=0)
    return replace(needs, levels=levels, required_levels=required)


def route_of(name: str, definitions: Definitions) -> Route:
    queue = definitions.queues[name]
    flavors = {listed.name: definitions.flavors.get(listed.name) for listed in queue.flavors}
    return Route(
        queue=name,
        root=definitions.root_of(queue),
        pool=queue.pool,
        flavors=flavors,
        levels={
            flavor.name: tuple(topology.levels)
            for flavor in flavors.values()
            if flavor and (topology := definitions.topologies.get(flavor.topology or ""))
        },
        namespaces=None if queue.namespaces is None else frozenset(queue.namespaces),
        max_priority=queue.max_priority,
        max_timeout_ms=None if queue.max_timeout is None else to_ms(queue.max_timeout),
        min_runtime_ms=to_ms(queue.min_runtime),
        has_limits=queue.has_limits,
        admits_all=queue.stop_policy == "none" and not queue.has_limits,
    )
