"""The four deciding services, each with its core."""

from functools import partial

from klamm.admission.core import Admission
from klamm.deduper.core import Deduper
from klamm.rescheduler.core import DEFAULT_DEPENDENCY_GRACE_MS, Rescheduler
from klamm.runtime.core import ADMISSION, DEDUPER, RESCHEDULER, SCHEDULER, CoreFactory, Service
from klamm.scheduler.core import DEFAULT_NODE_TIMEOUT_MS, Scheduler


def cores(
    node_timeout_ms: int = DEFAULT_NODE_TIMEOUT_MS,
    dependency_grace_ms: int = DEFAULT_DEPENDENCY_GRACE_MS,
    *,
    is_metered: bool = False,
) -> dict[Service, CoreFactory]:
    """Metering is for a cluster. It would wake a simulation every few virtual seconds."""
    return {
        DEDUPER: Deduper,
        RESCHEDULER: partial(Rescheduler, dependency_grace_ms=dependency_grace_ms),
        ADMISSION: Admission,
        SCHEDULER: partial(Scheduler, node_timeout_ms=node_timeout_ms, is_metered=is_metered),
    }
