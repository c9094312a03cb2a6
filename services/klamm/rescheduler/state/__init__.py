"""All that one rescheduler partition knows: its jobs, and the watches on them."""

from collections import defaultdict
from collections.abc import Mapping

from klamm.model.definitions import Definitions
from klamm.model.routes import Route, route_of
from klamm.rescheduler.state import dormant
from klamm.rescheduler.state.history import History
from klamm.rescheduler.state.job import Job
from klamm.rescheduler.state.old_probes import OldProbes
from klamm.rescheduler.state.suspects import Suspects
from klamm.rescheduler.state.table import JobTable
from klamm.rescheduler.state.watches import Watches
from klamm_schemas.codec import decode
from klamm_schemas.private.progress import WATCH_KEY, JobRecord, StoredJob, WatchRecord


class State:
    def __init__(self, partition: int, partitions: int, dependency_grace_ms: int) -> None:
        self._partition = partition
        self._partitions = partitions
        self.definitions = Definitions()
        self.routes = self._all_routes()
        """By queue."""
        self.jobs = JobTable()
        self.watches = Watches(dependency_grace_ms)
        self.suspects = Suspects()
        self.old_probes = OldProbes()
        self.history = History()
        self._last_arrival = 0
        self.to_review: list[str] = []
        """The uids of the restored jobs that have no timer yet."""
        self.review_from_ms: int | None = None

        # What a step has left to do.
        self.changed: dict[str, Job] = {}
        """By uid."""
        self.to_explain: list[tuple[Job, str | None]] = []
        """Each with the id of the request."""

    def restore(self, records: Mapping[str, bytes]) -> None:
        job_records: dict[str, bytes] = {}
        plans: dict[str, bytes] = {}
        of_no_job: dict[str, bytes] = {}
        of_indexes: dict[str, dict[str, bytes]] = defaultdict(dict)
        for key, value in records.items():
            uid, _, part = key.partition("/")
            if key[0] == "~":
                of_no_job[key] = value
            elif part == "job":
                job_records[uid] = value
            elif part == "plan":
                plans[uid] = value
            elif part != "spec":
                of_indexes[uid][part] = value
        self.definitions.restore(of_no_job)
        self.routes = self._all_routes()
        for key, value in of_no_job.items():
            if key.startswith(WATCH_KEY):
                record = decode(WatchRecord, value)
                self.watches.add(record)
                self.suspects.tell([record.watch])
        for uid, value in reversed(job_records.items()):
            self._restore_job(value, plans[uid], of_indexes.get(uid))
        self.history.restore(self.jobs.awake.values())

    def _restore_job(self, record: bytes, plan: bytes, more: dict[str, bytes] | None) -> None:
        head: dormant.Head | JobRecord
        if not more and (head := decode(dormant.Head, record)).only_waits:
            self.jobs.add_dormant(head, (record, plan))
        else:
            job = Job.restore(StoredJob.read({"job": record, "plan": plan, **(more or {})}))
            job.shrink()
            self.jobs.add(job)
            head = job.record
            if head.awaiting:
                self.suspects.to_ask.append(self.suspects.add(head))
        self.to_review.append(head.uid)
        self._last_arrival = max(self._last_arrival, head.arrival)

    def next_arrival(self, now_ms: int, after: int = 0) -> int:
        # Each partition takes its own remainder, so no two jobs of a cluster tie.
        now_us, latest = now_ms * 1000, max(self._last_arrival, after)
        tick = max(now_us // self._partitions, latest // self._partitions + 1)
        self._last_arrival = tick * self._partitions + self._partition
        return self._last_arrival

    def _all_routes(self) -> dict[str, Route]:
        return {name: route_of(name, self.definitions) for name in self.definitions.queues}
