"""Metrics and logs of a partition. Cores report nothing: both come from their committed batches."""

from collections import Counter as Tally
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import Any

import structlog
from prometheus_client import Counter, Gauge, Histogram

from klamm.runtime.core import Batch, Published, Sent
from klamm.service.logs import Line, log_all
from klamm_schemas import topics
from klamm_schemas.events import DeadLetter
from klamm_schemas.private import messages as m
from klamm_schemas.private.leases import Registration

_WAIT_BUCKETS_S = (0.05, 0.1, 0.25, 1, 5, 15, 60, 300, 900, 3600, 4 * 3600, 24 * 3600)

LAG = Gauge("klamm_inbox_lag_records", "Offsets not read yet.", ["service", "topic", "partition"])
BACKLOG = Gauge("klamm_backlog_commands", "Read, and waiting for their turn.", ["partition"])
COMMIT = Histogram("klamm_commit_seconds", "Time to save one batch.", ["service"])
RESTORE = Gauge("klamm_restore_seconds", "Length of the last restore.", ["service", "partition"])
RESTORES = Counter("klamm_restores", "Partitions restored.", ["service"])
DECISIONS = Counter("klamm_decisions", "Messages sent, by type.", ["service", "type"])
EVENTS = Counter("klamm_events", "Events published, by type.", ["type"])
DEAD_LETTERS = Counter("klamm_dead_letters", "Records that could not be used.", ["service"])
PREEMPTIONS = Counter("klamm_preemptions", "Attempts preempted or drained.", ["queue"])
LOST_ATTEMPTS = Counter("klamm_lost_attempts", "Attempts lost.", ["queue"])
FOLLOW_UPS = Counter("klamm_follow_ups", "Delayed retries scheduled.", ["queue"])
JOBS = Gauge("klamm_jobs", "Jobs that exist.", ["state", "reason", "partition"])
QUARANTINED = Gauge("klamm_quarantined_nodes", "Nodes found to be bad.", ["pool", "partition"])
WAITS = Histogram(
    "klamm_wait_seconds", "From a job's acceptance.", ["until"], buckets=_WAIT_BUCKETS_S
)
_waits = cache(WAITS.labels)
_SETBACKS = {"preempted": PREEMPTIONS, "lost": LOST_ATTEMPTS}

_LOGGED: dict[type, tuple[str, ...]] = {
    m.Create: ("accepted", "uid"),
    m.Repeated: ("duplicate", "uid", "spec_differs"),
    m.Grant: ("grant", "uid", "slots"),
    m.Evict: ("evict", "uid", "slots"),
    m.Ended: ("ended", "uid", "index", "node", "state"),
}
"""A message's name in the log, and its fields there."""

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
        decisions = batch.sent + batch.implied
        for form, count in Tally([type(sent.message) for sent in decisions]).items():
            DECISIONS.labels(self._service, form.__struct_config__.tag).inc(count)
        events: dict[str, list[Any]] = defaultdict(list)
        others: list[Published] = []
        for item in batch.published:
            value: Any = item.value
            if item.topic is topics.EVENTS:
                events[value.type].append(value)
            elif type(value) in (DeadLetter, Registration):
                others.append(item)
        _count_events(events)
        for until, waited_ms in batch.waits:
            _waits(until).observe(waited_ms / 1000)
        for (state, reason), count in batch.census.items():
            self._set(JOBS, count, state, reason)
        for pool, count in batch.quarantined.items():
            self._set(QUARANTINED, count, pool)
        if batch.backlog is not None:
            self._set(BACKLOG, batch.backlog)
        log_all(
            [*_lines_of_messages(decisions), *_lines_of_events(events), *self._lines_of(others)]
        )

    def close(self) -> None:
        """A partition that has moved must not go on showing its last figures here."""
        for gauge, labels in self._gauges:
            gauge.remove(*labels, self._partition)
        self._gauges.clear()

    def _set(self, gauge: Gauge, value: float, *labels: str) -> None:
        if (gauge, labels) not in self._gauges:
            self._gauges[gauge, labels] = gauge.labels(*labels, self._partition)
        self._gauges[gauge, labels].set(value)

    def _lines_of(self, published: list[Published]) -> Iterator[Line]:
        for item in published:
            if isinstance(value := item.value, DeadLetter):
                self._dead_letters.inc()
                origin = {"key": value.key, "topic": value.topic, "offset": value.offset}
                log.warning("dead letter", **origin, cause=value.cause)
            elif isinstance(value, Registration):
                what = "executor lost" if value.lost else "executor accepted"
                yield {"event": what, "executor": item.key, "generation": value.generation}


def _count_events(events: dict[str, list[Any]]) -> None:
    """They are given by type."""
    for kind, of_kind in events.items():
        EVENTS.labels(kind).inc(len(of_kind))
    for queue in {event.queue for event in events.get("admitted", ())}:
        _start_counting(queue)
    for event in events.get("attempt_ended", ()):
        if event.state in _SETBACKS:
            _SETBACKS[event.state].labels(event.queue).inc()
    for event in events.get("follow_up_scheduled", ()):
        FOLLOW_UPS.labels(event.queue).inc()


def _lines_of_events(events: dict[str, list[Any]]) -> Iterator[Line]:
    for event in events.get("rejected", ()):
        yield {"event": "rejected", "job_id": event.job_id, "cause": event.message}
    for event in events.get("finished", ()):
        yield {
            "event": "finished",
            "job_id": event.job_id,
            "uid": event.uid,
            "state": event.state,
            "reason": event.reason,
        }


@cache
def _start_counting(queue: str | None) -> None:
    """At 0, or a rate would miss the first burst."""
    for counter in (PREEMPTIONS, LOST_ATTEMPTS, FOLLOW_UPS):
        counter.labels(queue)


def _lines_of_messages(sent: list[Sent]) -> Iterator[Line]:
    """What a service tells the rescheduler is routed by the job's id."""
    for item in sent:
        job_id, message = item.route, item.message
        if logged := _LOGGED.get(type(message)):
            line: Line = {"event": logged[0], "job_id": job_id}
            for name in logged[1:]:
                line[name] = getattr(message, name)
            yield line
        elif isinstance(message, m.Unschedulable) and message.wait:
            cause = message.wait.message
            yield {"event": "parked", "job_id": job_id, "uid": message.uid, "cause": cause}
