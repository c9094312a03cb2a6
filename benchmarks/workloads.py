"""A plain Kafka client that publishes jobs, and times what it reads from `events`."""

import json
import secrets
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import count, cycle, islice
from typing import Any

import confluent_kafka as kafka

from benchmarks.timing import PARALLELISM

_PATIENCE_S = 180
_SPEC_BYTES = 650


def identical_jobs(queues: list[str], program: str) -> Iterator[dict[str, Any]]:
    """They have only a command, and differ only in their ids."""
    return ({"queue": queue, "command": [program]} for queue in cycle(queues))


def distinct_jobs(queues: list[str], program: str, **fields: Any) -> Iterator[dict[str, Any]]:
    """Each has 650 bytes as JSON, and its own arguments, labels and variables."""
    for number in count():
        job = {
            "id": secrets.token_hex(8),
            "queue": queues[number % len(queues)],
            "labels": {"team": "research", "run": secrets.token_hex(8)},
            "command": [program, "train.py", f"--seed={number}", "--config=configs/base.yaml"],
            "env": {"INPUT": f"s3://data/{secrets.token_hex(32)}", "OPTIONS": ""},
            "resources": {"cpu": 1, "memory": "64Mi"},
            **fields,
        }
        job["env"]["OPTIONS"] = secrets.token_hex(_SPEC_BYTES)[: _SPEC_BYTES - len(json.dumps(job))]
        yield job


class Producer:
    def __init__(self, address: str) -> None:
        config = {"bootstrap.servers": address, "log_level": 0}
        self._producer = kafka.Producer(config | {"queue.buffering.max.messages": 0})
        self._consumer = kafka.Consumer(
            config
            | {"group.id": "bench", "enable.auto.commit": False, "fetch.queue.backoff.ms": 20}
        )
        partitions = self._consumer.list_topics("klamm.events").topics["klamm.events"].partitions
        self._consumer.assign([kafka.TopicPartition("klamm.events", n, 0) for n in partitions])

    def close(self) -> None:
        self._producer.close()
        self._consumer.close()

    def apply_queues(self, queues: list[dict[str, Any]]) -> None:
        for queue in queues:
            self._publish(queue["name"], {"type": "apply_queue", "queue": queue})
        self.skip("queue_applied", len(queues))

    def submit(self, command: str | list[str], **fields: Any) -> str:
        """Waits until the broker has it."""
        (job_id,) = self.submit_all([{"command": command, **fields}])
        return job_id

    def submit_all(self, jobs: Iterable[dict[str, Any]]) -> set[str]:
        ids = set()
        for fields in jobs:
            job = {"id": fields.get("id") or secrets.token_hex(8), "command": ["true"], **fields}
            self._publish(job["id"], {"type": "submit", "job": job})
            ids.add(job["id"])
        if self._producer.flush(_PATIENCE_S):
            raise TimeoutError("the broker did not take the jobs")
        return ids

    def rate(self, jobs: int, indexes: int, **fields: Any) -> float:
        """Attempts a second, from the first submit to the last `finished`."""
        if indexes > 1:
            fields = {"completions": indexes, "parallelism": PARALLELISM} | fields
        began_at = time.perf_counter()
        self.await_success(self.submit_all([fields] * jobs))
        return jobs * indexes / (time.perf_counter() - began_at)

    def await_success(self, ids: set[str], on_each: Callable[[str], None] = lambda _: None) -> None:
        for event in self.events("finished"):
            if event["state"] != "succeeded":
                raise RuntimeError(f"a job did not succeed: {event}")
            ids.discard(event["job_id"])
            on_each(event["job_id"])
            if not ids:
                return

    def skip(self, kind: str, count: int) -> None:
        """Read past that many events of a kind."""
        for _ in islice(self._values(kind), count):
            pass

    def events(self, kind: str) -> Iterator[dict[str, Any]]:
        return map(json.loads, self._values(kind))

    def _publish(self, key: str, command: dict[str, Any]) -> None:
        self._producer.produce("klamm.commands", json.dumps(command), key)
        self._producer.poll(0)

    def _values(self, kind: str) -> Iterator[bytes]:
        mark = f'"type":"{kind}"'.encode()
        while record := self._consumer.poll(_PATIENCE_S):
            if mark in (value := record.value() or b""):
                yield value
        raise TimeoutError(f"no event came for {_PATIENCE_S} s")
