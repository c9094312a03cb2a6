"""Says where each record of a settled cluster belongs among another number of partitions."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from klamm.backup.settling import Settled
from klamm.errors import KlammError
from klamm.model.definitions import DEFINITION_KEYS
from klamm.runtime.core import SERVICES
from klamm.runtime.partition import Writes
from klamm_schemas.codec import decode
from klamm_schemas.private.past_use import BUDGET_KEY, BudgetRecord
from klamm_schemas.private.progress import JobRecord
from klamm_schemas.private.records import (
    CHECKPOINT_KEY,
    HOLD_KEY,
    NODE_KINDS_KEY,
    QuotaJob,
    WorkRecord,
)
from klamm_schemas.private.schedules import is_in_catalog
from klamm_schemas.topics import (
    ASSIGNED_QUEUES,
    CATALOG,
    JOB_EXISTENCE,
    JOB_PROGRESS,
    PLACEMENTS,
    partition_of,
)

_LEFT_BEHIND = (CHECKPOINT_KEY, NODE_KINDS_KEY, HOLD_KEY)
"""They are about the old cluster's topics and nodes."""
_KEPT_FOR_JOBS = (ASSIGNED_QUEUES.name, PLACEMENTS.name)
"""Their records of a job only follow those of the rescheduler."""


def repartition(settled: Settled, count: int) -> Writes:
    writes: Writes = defaultdict(list)
    for key, value in _definitions(settled):
        writes[CATALOG.name, partition_of(key, count)].append((key.encode(), value))
        for service in SERVICES:
            for number in range(count):
                writes[service.state.name, number].append((key.encode(), value))

    router = _Router(settled.stored)
    for (topic, old_number), records in settled.stored.items():
        for key, value in records.items():
            if key.startswith(_LEFT_BEHIND + DEFINITION_KEYS):
                continue
            route = router.route(topic, key, value, records)
            if route is None or partition_of(route, settled.partitions) != old_number:
                if topic in _KEPT_FOR_JOBS and not key.startswith("~"):
                    # No job knows of it, as after a gap in an inbox, so none would ever remove it.
                    continue
                raise KlammError(
                    f"this release cannot place the record {key} of {topic}; "
                    "restore with the release that ran the cluster, or a later one"
                )
            number = partition_of(route, count)
            is_charge = topic == ASSIGNED_QUEUES.name and not key.startswith("~")
            new_key = f"{key.rpartition('/')[0]}/{number}" if is_charge else key
            writes[topic, number].append((new_key.encode(), value))
            if is_in_catalog(key):
                writes[CATALOG.name, partition_of(key, count)].append((key.encode(), value))

    for published, messages in settled.published.items():
        for message in messages:
            writes[published.name, partition_of(message[0].decode(), count)].append(message)
    return writes


def _definitions(settled: Settled) -> Iterator[tuple[str, bytes]]:
    for key, value in settled.stored[JOB_EXISTENCE.name, 0].items():
        if key.startswith(DEFINITION_KEYS):
            yield key, value


class _Router:
    """Finds the key by which the messages about a record are sent."""

    def __init__(self, stored: Mapping[tuple[str, int], Mapping[str, bytes]]) -> None:
        self._job_ids: dict[str, str] = {}
        self._roots: dict[str, str] = {}
        """Both by uid."""
        for (topic, _), records in stored.items():
            if topic == JOB_PROGRESS.name:
                self._note_jobs(records)

    def _note_jobs(self, records: Mapping[str, bytes]) -> None:
        for key, value in records.items():
            if key.endswith("/job") and not key.startswith("~"):
                job = decode(JobRecord, value)
                self._job_ids[job.uid] = job.job_id
                if job.claim:
                    self._roots[job.uid] = job.claim.root

    def route(self, topic: str, key: str, value: bytes, peers: Mapping[str, bytes]) -> str | None:
        if key.startswith(BUDGET_KEY):
            return decode(BudgetRecord, value).root
        first, *others = key.split("/")
        if first.startswith("~"):
            # Its owner comes next, as in `~watch/<parent's id>/...` and `~meter/<pool>/...`.
            return others[0] if others else None
        if topic == JOB_EXISTENCE.name:
            return key
        if topic == JOB_PROGRESS.name:
            return self._job_ids.get(first)
        if topic == ASSIGNED_QUEUES.name:
            return self._roots.get(decode(QuotaJob, value).uid)
        work = peers.get(f"{first}/work")
        return decode(WorkRecord, work).work.pool if work else None
