"""Klamm's topics as a user's program sees them, through a Kafka client that Klamm does not use."""

import json
import time
from collections import Counter

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource


class Outsider:
    def __init__(self, kafka, prefix="klamm.", **config):
        self.prefix = prefix
        self.config = {"bootstrap.servers": kafka, "log_level": 0, **config}
        self.producer = Producer(self.config | {"enable.idempotence": True})
        self.admin = AdminClient(self.config)
        self.events = []
        self.published = 0
        self._consumer = None

    def close(self):
        if self._consumer:
            self._consumer.close()
        self.producer.close()
        self.admin = None

    def send(self, *commands):
        self.publish(*commands)
        assert self.producer.flush(60) == 0

    def publish(self, *commands):
        """Does not wait for the broker."""
        for command in commands:
            applied = command.get(command["type"].removeprefix("apply_"))
            subject = command.get("job") or applied or command
            key = command.get("id") or command.get("node") or subject.get("id") or subject["name"]
            self.producer.produce(self.prefix + "commands", json.dumps(command), key)
        self.published += len(commands)
        self.producer.poll(0)

    def submit(self, *jobs):
        self.send(*({"type": "submit", "job": job} for job in jobs))

    def expect(self, kind, count=1, timeout_s=90, **fields):
        """Waits until there are that many such events, and returns all of them."""

        def matching(events):
            return [e for e in events if e["type"] == kind and fields.items() <= e.items()]

        found, deadline = matching(self.events), time.monotonic() + timeout_s
        while len(found) < count:
            tally = Counter(event["type"] for event in self.events)
            assert time.monotonic() < deadline, f"{len(found)} of {count} {kind} {fields}: {tally}"
            found += matching(self.poll())
        return found

    def poll(self):
        """The events that have come since the last call."""
        self._consumer = self._consumer or self._reader("events")[0]
        records = self._consumer.consume(1000, 0.05)
        fresh = [json.loads(record.value()) for record in records if not record.error()]
        self.events += fresh
        return fresh

    def read(self, topic):
        """Every committed key and value that the topic holds now."""
        consumer, count = self._reader(topic, **{"enable.partition.eof": True})
        records, ended, deadline = [], set(), time.monotonic() + 60
        while len(ended) < count:
            assert time.monotonic() < deadline, f"could not read {topic} to its end"
            for record in consumer.consume(1000, 0.05):
                if not record.error():
                    records.append((record.key(), record.value()))
                    deadline = time.monotonic() + 60
                elif record.error().code() == KafkaError._PARTITION_EOF:
                    ended.add(record.partition())
        consumer.close()
        return records

    def count_written(self, topic):
        """The records that it has ever had, if no transaction writes to it."""
        consumer, _ = self._reader(topic)
        ends = [consumer.get_watermark_offsets(part, 30)[1] for part in consumer.assignment()]
        consumer.close()
        return sum(ends)

    def state(self, topic):
        """The latest value of each key that belongs to a job, tombstones included."""
        return {key.decode(): value for key, value in self.read(topic) if key[:1] != b"~"}

    def configure(self, topic, settings):
        entries = [
            ConfigEntry(name, str(value), incremental_operation=AlterConfigOpType.SET)
            for name, value in settings.items()
        ]
        resource = ConfigResource("topic", self.prefix + topic, incremental_configs=entries)
        self.admin.incremental_alter_configs([resource])[resource].result()

    def _reader(self, topic, **config):
        name = self.prefix + topic
        quiet = {"group.id": "outsider", "enable.auto.commit": False, "fetch.wait.max.ms": 50}
        consumer = Consumer(self.config | quiet | config)
        numbers = consumer.list_topics(name, timeout=30).topics[name].partitions
        assert numbers, f"there is no topic {name}"
        consumer.assign([TopicPartition(name, number, OFFSET_BEGINNING) for number in numbers])
        return consumer, len(numbers)
