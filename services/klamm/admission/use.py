"""What a queue uses, for the view."""

from collections import Counter

from klamm.admission.ledger import Ledger, Terms
from klamm_schemas.private.records import QueueUse


def use_of(ledger: Ledger, terms: Terms) -> QueueUse:
    used: Counter[tuple[str, str]] = Counter()
    for (resources_milli, flavors), slots in ledger.held.items():
        charge = terms.menu.charge(resources_milli, flavors)
        limited = {name for (_, name), _ in charge}
        unlimited = [(("", name), n) for name, n in resources_milli if name not in limited]
        for key, amount in (*charge, *unlimited):
            used[key] += amount * slots
    return QueueUse(
        queue=ledger.name,
        admitted_jobs=len(ledger.holders),
        waiting_jobs=len(ledger.jobs) - len(ledger.holders),
        used_milli=tuple((*key, amount) for key, amount in sorted(used.items())),
    )
