"""Which flavors of its queue a job can have, and what each choice costs it."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import product
from typing import NamedTuple

from msgspec import Struct

from klamm.model.backfill import run_time_class
from klamm.model.quota import PODS, Charge, NominalQuota
from klamm_schemas.private.records import QuotaJob
from klamm_schemas.private.spec import Amounts, Flavors, Needs
from klamm_schemas.queue import Flavor, Queue
from klamm_schemas.taints import barring_taint, to_taints, to_tolerations

_MOST_PREEMPTIONS = 3
_MOST_REMEMBERED = 4096


class Shape(Struct, frozen=True, cache_hash=True, gc=False):
    """All that decides whether a job can be granted slots, but for its rank."""

    needs: Needs
    excluded: tuple[Flavors, ...]
    slots: int
    """The smallest grant that it could use."""
    held: Flavors | None
    """Set if it has slots already, and can only grow on these."""
    may_preempt: bool
    """False once it has preempted several times in vain. Some policies let jobs preempt each
    other in a circle, which would otherwise never end."""
    runtime_ms: int | None
    run_time_class: int | None
    user: str | None = None
    """Only if its queue limits each user."""

    @classmethod
    def of(cls, job: QuotaJob) -> "Shape":
        held = job.flavors if job.slots else None
        may_preempt = job.preemptions < _MOST_PREEMPTIONS
        length = run_time_class(job.expected_ms)
        user = job.user if job.is_user_limited else None
        return cls(
            job.needs,
            job.excluded,
            job.smallest_grant,
            held,
            may_preempt,
            job.runtime_ms,
            length,
            user,
        )


class FlavorChoice(NamedTuple):
    flavors: Flavors
    charge: Charge
    fault: str | None
    """Why the job cannot have it."""


class FlavorOptions:
    def __init__(self, queue: Queue, nominal: NominalQuota, flavors: Mapping[str, Flavor]) -> None:
        self._nominal = nominal
        self._flavors = flavors
        self.missing = [listed.name for listed in queue.flavors if listed.name not in flavors]
        """Those that the queue lists, and that are not defined."""
        self._groups: dict[frozenset[str], list[str]] = defaultdict(list)
        """The flavors that are alternatives, by the resources that they have quota of."""
        for listed in queue.flavors:
            self._groups[frozenset(listed.quota)].append(listed.name)
        self._choices: dict[Shape, list[FlavorChoice]] = {}

    def combinations(self, resources_milli: Amounts) -> list[Flavors]:
        """One flavor from each group of resources that the job draws on, in the queue's order."""
        wanted = {PODS, *dict(resources_milli)}
        groups = [names for resources, names in self._groups.items() if resources & wanted]
        return list(product(*groups))

    def choices(self, shape: Shape) -> list[FlavorChoice]:
        choices = self._choices.get(shape)
        if choices is None:
            if len(self._choices) > _MOST_REMEMBERED:
                self._choices.clear()
            choices = self._choices[shape] = [
                self._choice(shape, flavors)
                for flavors in self.combinations(shape.needs.resources_milli)
                if shape.held in (None, flavors)
            ]
        return choices

    def usable(self, shape: Shape) -> list[FlavorChoice]:
        return [choice for choice in self.choices(shape) if not choice.fault]

    def _choice(self, shape: Shape, flavors: Flavors) -> FlavorChoice:
        charge = self._nominal.charge(shape.needs.resources_milli, flavors)
        return FlavorChoice(flavors, charge, self._fault(shape, flavors))

    def _fault(self, shape: Shape, names: Flavors) -> str | None:
        if names in shape.excluded:
            return "no node of it could hold the job"
        flavors = [self._flavors[name] for name in names]
        if len({flavor.pool for flavor in flavors if flavor.pool}) > 1:
            return "they are in different pools"
        labels = dict(shape.needs.node_selector)
        for flavor in flavors:
            for label, value in flavor.node_labels.items():
                if labels.setdefault(label, value) != value:
                    return f"it has {label}={value}, not {labels[label]}"
            tolerations = shape.needs.tolerations + to_tolerations(flavor.tolerations)
            if taint := barring_taint(to_taints(flavor.node_taints), tolerations):
                return f"the job does not tolerate {taint}"
        terms = shape.needs.node_affinity
        # Only the nodes can tell of the labels that the flavors leave open.
        if terms and not any(all(r.is_met(labels) for r in t if r.key in labels) for t in terms):
            return "its labels do not meet the job's node_affinity"
        return None
