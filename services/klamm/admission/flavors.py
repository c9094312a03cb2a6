"""Which flavors of its queue a job can have, and what each choice costs it."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import product
from typing import NamedTuple

from klamm.admission.accounts import Charge
from klamm_schemas.private.records import Assignment
from klamm_schemas.private.spec import Amounts, Feature, Flavors
from klamm_schemas.queue import Flavor, Queue
from klamm_schemas.taints import Tolerations, barring_taint, to_taints, to_tolerations

_MOST_PREEMPTIONS = 3
_ATTEMPTS = "pods"
"""As in Kueue, a quota of this resource counts attempts."""


def smallest_grant(job: Assignment) -> int:
    return max(job.least - job.slots, 1)


class Shape(NamedTuple):
    """All that decides whether a job can be granted slots, but for its rank."""

    resources_milli: Amounts
    node_selector: tuple[tuple[str, str], ...]
    tolerations: Tolerations
    features: tuple[Feature, ...]
    gang_label: str | None
    shunned: tuple[Flavors, ...]
    slots: int
    """The smallest grant that it could use."""
    held: Flavors | None
    """Set if it has slots already, and can only grow on these."""
    may_preempt: bool
    """Policies can form a ring in which jobs preempt each other in turn. This ends it."""

    @classmethod
    def of(cls, job: Assignment) -> "Shape":
        return cls(
            job.resources_milli,
            job.node_selector,
            job.tolerations,
            job.features,
            job.gang_label,
            job.shunned,
            smallest_grant(job),
            job.flavors if job.slots else None,
            job.preemptions < _MOST_PREEMPTIONS,
        )


class Choice(NamedTuple):
    flavors: Flavors
    charge: Charge
    fault: str | None
    """Why the job cannot have it."""


class Menu:
    def __init__(self, queue: Queue, flavors: Mapping[str, Flavor]) -> None:
        self._queue = queue
        self._flavors = flavors
        self.missing = [listed.name for listed in queue.flavors if listed.name not in flavors]
        self._resources = {listed.name: frozenset(listed.quota) for listed in queue.flavors}
        self._groups: dict[frozenset[str], list[str]] = defaultdict(list)
        for name, resources in self._resources.items():
            self._groups[resources].append(name)

    def charge(self, resources_milli: Amounts, flavors: Flavors) -> Charge:
        """A flavor that the queue no longer lists is not charged."""
        amounts = {_ATTEMPTS: 1000} | dict(resources_milli)
        listed = [("", self._queue.quota), *((f, self._resources.get(f, ())) for f in flavors)]
        return tuple(
            ((flavor, name), amounts[name])
            for flavor, names in listed
            for name in sorted(names)
            if name in amounts
        )

    def combinations(self, resources_milli: Amounts) -> list[Flavors]:
        """One flavor from each group of resources that the job draws on, in the queue's order."""
        wanted = {_ATTEMPTS, *dict(resources_milli)}
        return list(product(*(names for group, names in self._groups.items() if group & wanted)))

    def choices(self, shape: Shape) -> list[Choice]:
        return [
            Choice(
                flavors, self.charge(shape.resources_milli, flavors), self._fault(shape, flavors)
            )
            for flavors in self.combinations(shape.resources_milli)
            if shape.held in (None, flavors)
        ]

    def _fault(self, shape: Shape, names: Flavors) -> str | None:
        if names in shape.shunned:
            return "no node of it could hold the job"
        flavors = [self._flavors[name] for name in names]
        if len({flavor.pool for flavor in flavors} - {None}) > 1:
            return "they are in different pools"
        labels = dict(shape.node_selector)
        for flavor in flavors:
            for label, value in flavor.node_labels.items():
                if labels.setdefault(label, value) != value:
                    return f"it has {label}={value}, not {labels[label]}"
            tolerations = shape.tolerations + to_tolerations(flavor.tolerations)
            if taint := barring_taint(to_taints(flavor.node_taints), tolerations):
                return f"the job does not tolerate {taint}"
        return None
