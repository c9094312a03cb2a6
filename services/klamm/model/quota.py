"""What a slot costs a queue, and what is within the queue's nominal quota."""

import sys
from collections.abc import Mapping

from klamm_schemas.private.spec import Amounts, Flavors
from klamm_schemas.quantities import to_milli
from klamm_schemas.queue import Queue

QuotaKey = tuple[str, str]
"""A flavor and a resource. The flavor of a queue's plain `quota` is the empty name."""
Charge = tuple[tuple[QuotaKey, int], ...]
"""What one slot costs, in thousandths. Resources without a quota are left out."""

UNLIMITED = sys.maxsize
PODS = "pods"
"""As in Kueue, a quota of this resource counts attempts."""

_MOST_REMEMBERED = 4096


class NominalQuota:
    def __init__(self, queue: Queue) -> None:
        self.amounts = {key: to_milli(quota.nominal) for key, quota in queue.quotas().items()}
        self._charges: dict[tuple[Amounts, Flavors], Charge] = {}

    def charge(self, resources_milli: Amounts, flavors: Flavors) -> Charge:
        """The cost of one slot. A flavor that the queue no longer lists is not charged."""
        charge = self._charges.get((resources_milli, flavors))
        if charge is None:
            if len(self._charges) > _MOST_REMEMBERED:
                self._charges.clear()
            charge = self._charges[resources_milli, flavors] = self._work_out(
                resources_milli, flavors
            )
        return charge

    def _work_out(self, resources_milli: Amounts, flavors: Flavors) -> Charge:
        if not self.amounts:
            return ()
        wanted = sorted(({PODS: 1000} | dict(resources_milli)).items())
        return tuple(
            ((flavor, name), amount)
            for flavor in ("", *flavors)
            for name, amount in wanted
            if (flavor, name) in self.amounts
        )


def slots_within_nominal(
    charge: Charge, nominal: Mapping[QuotaKey, int], used: Mapping[QuotaKey, int]
) -> int:
    """How many more such slots a queue could have without borrowing, be they free or lent out.

    It is negative if the queue already borrows one of the resources that such a slot takes.
    """
    slots = UNLIMITED
    for key, amount in charge:
        slots = min(slots, (nominal[key] - used[key]) // amount)
    return slots
