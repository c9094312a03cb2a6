"""The view of an in-memory bus. It forgets nothing, so a deleted job keeps its last status."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from pydantic_core import from_json

from klamm.runtime.memory import MemoryBus
from klamm.view.status import attempt_of, status_of
from klamm_schemas.private.progress import StoredJob
from klamm_schemas.private.spec import Amounts
from klamm_schemas.status import AttemptStatus, JobStatus
from klamm_schemas.topics import EVENTS, JOB_PROGRESS


class MemoryView:
    def __init__(self, bus: MemoryBus, on_event: Callable[[dict[str, Any]], None]) -> None:
        self._on_event = on_event
        self._parts: dict[str, dict[str, bytes]] = defaultdict(dict)
        self._attempts: dict[str, dict[tuple[int, int], AttemptStatus]] = defaultdict(dict)
        bus.listen(JOB_PROGRESS, self._take_record)
        bus.listen(EVENTS, self._take_event)

    def has_follow_ups(self, uid: str) -> bool:
        return any(
            index.follow_up_id for index in StoredJob.read(self._parts[uid]).indexes.values()
        )

    def statuses(self) -> list[JobStatus]:
        return [status for status, _ in self.statuses_with_resources()]

    def statuses_with_resources(self) -> list[tuple[JobStatus, Amounts]]:
        """Returns the jobs in the order in which they were accepted."""
        jobs = sorted(map(StoredJob.read, self._parts.values()), key=lambda j: j.record.arrival)
        return [
            (
                status_of(job, self._attempts[job.record.uid].values()),
                job.spec.needs.resources_milli,
            )
            for job in jobs
        ]

    def _take_record(self, key: bytes, value: bytes | None) -> None:
        uid, _, part = key.decode().partition("/")
        if uid.startswith("~"):
            return
        if value is not None:
            self._parts[uid][part] = value
        elif part.startswith("index/"):
            self._parts[uid].pop(part, None)

    def _take_event(self, key: bytes, value: bytes | None) -> None:
        event = from_json(value or b"")
        if event["type"] in ("attempt_started", "attempt_ended"):
            self._attempts[event["uid"]][event["index"], event["number"]] = attempt_of(event)
        self._on_event(event)
