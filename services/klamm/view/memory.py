"""The view of an in-memory bus. It forgets nothing, so a deleted job keeps its last status."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from pydantic_core import from_json

from klamm.runtime.memory import MemoryBus
from klamm.view.results import Chain
from klamm.view.samples import Samples
from klamm.view.status import attempt_of, status_of
from klamm_schemas.codec import decode
from klamm_schemas.private.progress import ResultRecord, StoredJob, SubmittedJob
from klamm_schemas.private.records import SAMPLES_KEY
from klamm_schemas.private.spec import Amounts
from klamm_schemas.status import AttemptStatus, JobResults, JobStatus
from klamm_schemas.topics import CATALOG, EVENTS, JOB_PROGRESS

_SAMPLES = SAMPLES_KEY.encode()


class MemoryView:
    def __init__(self, bus: MemoryBus, on_event: Callable[[dict[str, Any]], None]) -> None:
        self._on_event = on_event
        self._parts: dict[str, dict[str, bytes]] = defaultdict(dict)
        self._attempts: dict[str, dict[tuple[int, int], AttemptStatus]] = defaultdict(dict)
        self._results: dict[str, dict[int, str | None]] = defaultdict(dict)
        self._samples: dict[str, bytes] = {}
        bus.listen(CATALOG, self._take_samples)
        bus.listen(JOB_PROGRESS, self._take_record)
        bus.listen(EVENTS, self._take_event)

    def waits_for_a_time(self, uid: str) -> bool:
        """For its `not_before`, or for a follow-up."""
        job = StoredJob.read(self._parts[uid])
        has_follow_ups = any(index.follow_up_id for index in job.indexes.values())
        return has_follow_ups or job.record.reason == "WaitingForTime"

    def status(self, uid: str) -> JobStatus:
        """With the usage and the progress of its running attempts."""
        return self._status_of(StoredJob.read(self._parts[uid]), Samples(self._samples))

    def has_results(self, uid: str) -> bool:
        return bool(self._results.get(uid))

    def results(self, uid: str) -> JobResults:
        parts, texts = self._parts[uid], self._results[uid]
        chain = Chain([StoredJob.read(parts)], decode(SubmittedJob, parts["spec"]).job)
        rows = [chain.row(index, texts.get(index)) for index, _ in chain.succeeded(0)]
        return chain.table(rows, 0, following=None)

    def statuses(self) -> list[JobStatus]:
        return [status for status, _ in self.statuses_with_resources()]

    def statuses_with_resources(self) -> list[tuple[JobStatus, Amounts]]:
        """Returns the jobs in the order in which they were accepted."""
        jobs = sorted(map(StoredJob.read, self._parts.values()), key=lambda j: j.record.arrival)
        samples = Samples(self._samples)
        return [(self._status_of(job, samples), job.spec.needs.resources_milli) for job in jobs]

    def _status_of(self, job: StoredJob, samples: Samples) -> JobStatus:
        return status_of(job, self._attempts[job.record.uid].values(), samples=samples.of_job(job))

    def _take_samples(self, key: bytes, value: bytes | None) -> None:
        if not key.startswith(_SAMPLES):
            return
        if value is None:
            self._samples.pop(key.decode(), None)
        else:
            self._samples[key.decode()] = value

    def _take_record(self, key: bytes, value: bytes | None) -> None:
        uid, _, part = key.decode().partition("/")
        if uid.startswith("~"):
            return
        if value is not None and part.startswith("result/"):
            result = decode(ResultRecord, value)
            self._results[uid][result.index] = result.text
        elif value is not None:
            self._parts[uid][part] = value
        elif part.startswith("index/"):
            self._parts[uid].pop(part, None)

    def _take_event(self, key: bytes, value: bytes | None) -> None:
        event = from_json(value or b"")
        if event["type"] in ("attempt_started", "attempt_ended"):
            self._attempts[event["uid"]][event["index"], event["number"]] = attempt_of(event)
        self._on_event(event)
