"""The four deciding services, each with its core."""

from functools import partial

from klamm.admission.core import Admission
from klamm.deduper.core import Deduper
from klamm.rescheduler.core import Rescheduler
from klamm.runtime.core import ADMISSION, DEDUPER, RESCHEDULER, SCHEDULER, CoreFactory, Service
from klamm.scheduler.core import DEFAULT_NODE_TIMEOUT_MS, Scheduler


def cores(node_timeout_ms: int = DEFAULT_NODE_TIMEOUT_MS) -> dict[Service, CoreFactory]:
    return {
        DEDUPER: Deduper,
        RESCHEDULER: Rescheduler,
        ADMISSION: Admission,
        SCHEDULER: partial(Scheduler, node_timeout_ms=node_timeout_ms),
    }
