"""Metrics and logs of a partition. Cores report nothing: both come from their committed batches."""

from collections import Counter as Tally

import structlog
from prometheus_client import Counter, Gauge, Histogram

from klamm.runtime.core import Batch, Published, Sent
from klamm_schemas import events
from klamm_schemas.private import messages as m
from klamm_schemas.private.leases import Registration

_WAIT_BUCKETS_S = (0.05, 0.1, 0.25, 1, 5, 15, 60, 300, 900, 3600, 4 * 3600, 24 * 3600)

LAG = Gauge("klamm_inbox_lag_records", "Offsets not read yet.", ["service", "topic", "partition"])
COMMIT = Histogram("klamm_commit_seconds", "Time to save one batch.", ["service"])
RESTORE = Gauge("klamm_restore_seconds", "Length of the last restore.", ["service", "partition"])
RESTORES = Counter("klamm_restores", "Partitions restored.", ["service"])
DECISIONS = Counter("klamm_decisions", "Messages sent, by type.", ["service", "type"])
EVENTS = Counter("klamm_events", "Events published, by type.", ["type"])
DEAD_LETTERS = Counter("klamm_dead_letters", "Records that could not be used.", ["service"])
JOBS = Gauge("klamm_jobs", "Jobs that exist.", ["state", "reason", "partition"])
WAITS = Histogram(
    "klamm_wait_seconds", "From a job's acceptance.", ["until"], buckets=_WAIT_BUCKETS_S
)

log = structlog.get_logger()


class Telemetry:
    def __init__(self, service: str, partition: int) -> None:
        self._service = service
        self._partition = str(partition)
        self._gauges: dict[tuple[Gauge, tuple[str, ...]], Gauge] = {}
        # At 0 from the start, or an alert on its increase would miss the first.
        self._dead_letters = DEAD_LETTERS.labels(service)

    def restored(self, seconds: float) -> None:
        self._set(RESTORE, seconds, self._service)
        RESTORES.labels(self._service).inc()
        log.info("restored", seconds=round(seconds, 3))

    def lags(self, topic: str, records: int) -> None:
        self._set(LAG, max(0, records), self._service, topic)

    def saved(self, seconds: float) -> None:
        COMMIT.labels(self._service).observe(seconds)

    def decided(self, batch: Batch) -> None:
        for kind, count in Tally[str](sent.message.type for sent in batch.sent).items():
            DECISIONS.labels(self._service, kind).inc(count)
        published = (item.value for item in batch.published)
        for kind, count in Tally(e.type for e in published if isinstance(e, events.Event)).items():
            EVENTS.labels(kind).inc(count)
        for until, waited_ms in batch.waits:
            WAITS.labels(until).observe(waited_ms / 1000)
        for (state, reason), count in batch.census.items():
            self._set(JOBS, count, state, reason)
        for sent in batch.sent:
            _log_message(sent)
        for item in batch.published:
            self._log_record(item)

    def close(self) -> None:
        """A partition that has moved must not go on showing its last figures here."""
        for gauge, labels in self._gauges:
            gauge.remove(*labels, self._partition)
        self._gauges.clear()

    def _set(self, gauge: Gauge, value: float, *labels: str) -> None:
        if (gauge, labels) not in self._gauges:
            self._gauges[gauge, labels] = gauge.labels(*labels, self._partition)
        self._gauges[gauge, labels].set(value)

    def _log_record(self, item: Published) -> None:
        match item.value:
            case events.Finished(job_id=job_id, uid=uid, state=state, reason=reason):
                log.info("finished", job_id=job_id, uid=uid, state=state, reason=reason)
            case events.Rejected(job_id=job_id, message=message):
                log.info("rejected", job_id=job_id, cause=message)
            case events.DeadLetter(key=key, topic=topic, offset=offset, cause=cause):
                self._dead_letters.inc()
                log.warning("dead letter", key=key, topic=topic, offset=offset, cause=cause)
            case Registration(generation=generation, lost=lost):
                what = "executor lost" if lost else "executor accepted"
                log.info(what, executor=item.key, generation=generation)


def _log_message(sent: Sent) -> None:
    """What a service tells the rescheduler is routed by the job's id."""
    match sent.message:
        case m.Create(uid=uid):
            log.info("accepted", job_id=sent.route, uid=uid)
        case m.Repeated(uid=uid, spec_differs=differs):
            log.info("duplicate", job_id=sent.route, uid=uid, spec_differs=differs)
        case m.Grant(uid=uid, slots=slots) | m.Evict(uid=uid, slots=slots):
            log.info(sent.message.type, job_id=sent.route, uid=uid, slots=slots)
        case m.Ended(uid=uid, index=index, node=node, state=state):
            log.info("ended", job_id=sent.route, uid=uid, index=index, node=node, state=state)
        case m.Parked(uid=uid, wait=m.Wait(message=message)):
            log.info("parked", job_id=sent.route, uid=uid, cause=message)
