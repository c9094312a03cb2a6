"""Gives a Faust application the readiness probe and the metrics that every service has."""

import time
from contextlib import suppress
from typing import Any

from aiokafka import TopicPartition

from klamm.runtime.kafka.read_progress import ReadProgress
from klamm.runtime.telemetry import Telemetry
from klamm_schemas.topics import USAGE


class Monitor:
    def __init__(self, app: Any, topic: str) -> None:
        self._app = app
        self._topic = topic
        self._partitions: dict[TopicPartition, tuple[Telemetry, ReadProgress]] = {}
        self._is_working = False
        self._worked_at = self._moved_at = time.monotonic()
        self._restored_offsets = 0

    @property
    def stalled_s(self) -> float:
        return time.monotonic() - self._moved_at

    def why_not_ready(self) -> str | None:
        if not self._is_working:
            return "restoring"
        is_stalled = any(progress.is_stalled for _, progress in self._partitions.values())
        return "the broker does not answer" if is_stalled else None

    def update(self) -> None:
        app = self._app
        self._is_working = app.tables.recovery.completed.is_set() and not app.rebalancing
        if self._is_working:
            self._update_partitions()
        restored = sum(offset or 0 for offset in app.tables.recovery.active_offsets.values())
        if self.why_not_ready() is None or restored != self._restored_offsets:
            self._moved_at, self._restored_offsets = time.monotonic(), restored

    def _update_partitions(self) -> None:
        app = self._app
        # Faust does not tell when the broker last answered. Its Kafka consumer does.
        consumer = app.consumer._thread._consumer
        topic_partitions = {tp for tp in consumer.assignment() if tp.topic == self._topic}
        for tp in self._partitions.keys() - topic_partitions:
            self._partitions.pop(tp)[0].close()
        for tp in topic_partitions:
            if tp not in self._partitions:
                telemetry = Telemetry("accounting", tp.partition)
                telemetry.restored(time.monotonic() - self._worked_at)
                self._partitions[tp] = telemetry, ReadProgress(consumer, tp)
            telemetry, progress = self._partitions[tp]
            # That consumer has a thread of its own, where the partition may just have been revoked.
            with suppress(AssertionError):
                end = consumer.highwater(tp) or 0
                progress.clock(end)
                read = app.monitor.tp_read_offsets.get(tp, end - 1) + 1
                telemetry.lags(USAGE.name, end - read)
        self._worked_at = time.monotonic()
