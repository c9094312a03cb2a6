"""What is measured. A plain Kafka client publishes, and times what it reads from `events`."""

import json
import secrets
import statistics
import time
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from confluent_kafka import Consumer, Producer, TopicPartition

from benchmarks.instant_executor import ODD_ONES_FAIL, POOL

_PATIENCE_S = 120


class Bench:
    def __init__(self, kafka: str) -> None:
        self._producer = Producer({"bootstrap.servers": kafka, "linger.ms": 0})
        self._consumer = Consumer(
            {"bootstrap.servers": kafka, "group.id": "bench", "enable.auto.commit": False}
        )
        partitions = self._consumer.list_topics("klamm.events").topics["klamm.events"].partitions
        self._consumer.assign([TopicPartition("klamm.events", n, 0) for n in partitions])
        self._publish(POOL, {"type": "apply_queue", "queue": {"name": POOL, "pool": POOL}})
        next(self._events("queue_applied"))

    def close(self) -> None:
        self._producer.close()
        self._consumer.close()

    def single_jobs(self, count: int, **fields: Any) -> float:
        """Jobs a second, from the first submit to the last `finished`."""
        began_at = time.perf_counter()
        ids = {self._submit(**fields) for _ in range(count)}
        self._await_success(ids)
        return count / (time.perf_counter() - began_at)

    def indexes(self, count: int, **fields: Any) -> float:
        """Indexes of one job a second."""
        began_at = time.perf_counter()
        self._await_success({self._submit(completions=count, **fields)})
        return count / (time.perf_counter() - began_at)

    def alternating_failures_s(self, count: int) -> float:
        """The time for one job in which every other index fails."""
        began_at = time.perf_counter()
        self._submit(completions=count, command=ODD_ONES_FAIL, queue=POOL)
        finished = next(self._events("finished"))
        if finished["succeeded"] + finished["failed"] != count:
            raise RuntimeError(f"not every index ran once: {finished}")
        return time.perf_counter() - began_at

    def start_latency_ms(self, count: int) -> dict[str, float]:
        """From a submit until its process is running, one job at a time on an idle cluster."""
        latencies = []
        for _ in range(count):
            time.sleep(0.05)
            submitted_at = time.time()
            self._submit()
            for event in self._events("attempt_started", "finished"):
                if event["type"] == "finished":
                    break
                started_at = datetime.fromisoformat(event["started_at"]).timestamp()
                latencies.append(1000 * (started_at - submitted_at))
        return {
            "median": statistics.median(latencies),
            "p99": statistics.quantiles(latencies, n=100, method="inclusive")[-1],
        }

    def _submit(self, **fields: Any) -> str:
        job_id = secrets.token_hex(8)
        job = {"id": job_id, "command": ["true"], **fields}
        self._publish(job_id, {"type": "submit", "job": job})
        return job_id

    def _publish(self, key: str, command: dict[str, Any]) -> None:
        self._producer.produce("klamm.commands", json.dumps(command), key)
        self._producer.poll(0)

    def _await_success(self, ids: set[str]) -> None:
        for event in self._events("finished"):
            if event["state"] != "succeeded":
                raise RuntimeError(f"a job did not succeed: {event}")
            ids.remove(event["job_id"])
            if not ids:
                return

    def _events(self, *kinds: str) -> Iterator[dict[str, Any]]:
        marks = [f'"type":"{kind}"'.encode() for kind in kinds]
        while record := self._consumer.poll(_PATIENCE_S):
            value = record.value() or b""
            if any(mark in value for mark in marks):
                yield json.loads(value)
        raise TimeoutError(f"no event came for {_PATIENCE_S} s")
