"""Metrics and logs of the deciding services, taken from the batches that they commit."""

from collections import Counter as Tally

import structlog
from prometheus_client import Counter, Gauge, Histogram

from klamm.runtime.core import Batch

LAG = Gauge("klamm_inbox_lag_records", "Offsets not read yet.", ["service", "topic", "partition"])
COMMIT = Histogram("klamm_commit_seconds", "Time to save one batch.", ["service"])
RESTORE = Gauge("klamm_restore_seconds", "Length of the last restore.", ["service", "partition"])
RESTORES = Counter("klamm_restores", "Partitions restored.", ["service"])
DECISIONS = Counter("klamm_decisions", "Messages sent, by type.", ["service", "type"])

log = structlog.get_logger()


class Telemetry:
    def __init__(self, service: str, partition: int) -> None:
        self._service = service
        self._partition = str(partition)
        self._lags: dict[str, Gauge] = {}

    def restored(self, seconds: float, records: int) -> None:
        RESTORE.labels(self._service, self._partition).set(seconds)
        RESTORES.labels(self._service).inc()
        log.info("restored", records=records, seconds=round(seconds, 3))

    def lags(self, topic: str, records: int) -> None:
        if topic not in self._lags:
            self._lags[topic] = LAG.labels(self._service, topic, self._partition)
        self._lags[topic].set(max(0, records))

    def committed(self, batch: Batch, seconds: float) -> None:
        COMMIT.labels(self._service).observe(seconds)
        for kind, count in Tally(sent.message.type for sent in batch.sent).items():
            DECISIONS.labels(self._service, kind).inc(count)

    def close(self) -> None:
        """A partition that has moved must not go on showing its last lag here."""
        for topic in self._lags:
            LAG.remove(self._service, topic, self._partition)
        self._lags.clear()
