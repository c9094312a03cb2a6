"""Restoring from real logs, and refusing logs that cannot be trusted."""

import pytest
from confluent_kafka import OFFSET_END, TopicPartition
from confluent_kafka.admin import NewPartitions, OffsetSpec

from klamm_schemas.topics import partition_of
from tests.support.deployment import DECIDERS
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

STATE_TOPICS = ["job-existence", "assigned-queues", "job-progress", "placements"]
EAGER_COMPACTION = {"segment.ms": 100, "min.cleanable.dirty.ratio": 0, "delete.retention.ms": 0}


def test_every_service_restores_from_logs_that_were_really_compacted(deployment):
    outsider = deployment.start(*DECIDERS, "executor").outsider
    gate = deployment.folder / "gate"
    queue = {"name": "one", "quota": {"cpu": {"nominal": 1}}}
    waiting = f"until [ -e {gate} ]; do sleep 0.05; done"
    outsider.send({"type": "apply_queue", "queue": queue})
    outsider.submit({"id": "running", "queue": "one", "command": waiting})
    outsider.expect("attempt_started", job_id="running")
    kept = [{"id": "queued", "queue": "one", "command": "true"}, {"id": "done", "command": "true"}]
    gone = [{"id": f"gone-{n}", "command": "true", "ttl_after_finished": 0} for n in range(40)]
    outsider.submit(*kept, *gone)
    uids = [event["uid"].encode() for event in outsider.expect("deleted", 40)]

    def is_compacted(topic):
        """Neither the records of the deleted jobs nor their tombstones are left."""
        # Only a write closes a segment, and this makes every partition of every service write.
        outsider.submit(
            *({"id": f"{c}", "command": "true", "ttl_after_finished": 0} for c in "aedb")
        )
        keys = b" ".join(key for key, _ in outsider.read(topic))
        return b"gone-" not in keys and not any(uid in keys for uid in uids)

    for topic in STATE_TOPICS:
        assert not is_compacted(topic)
        outsider.configure(topic, EAGER_COMPACTION)
    for topic in STATE_TOPICS:
        wait_until(lambda topic=topic: is_compacted(topic), f"{topic} to be compacted")

    for name in DECIDERS:
        deployment[name].kill()
        deployment[name].start()
    outsider.submit(*kept, gone[0])
    outsider.expect("finished", 2, job_id="gone-0")
    for job in kept:
        outsider.expect("duplicate", job_id=job["id"])
    assert outsider.expect("attempt_started", 0, job_id="queued") == []
    gate.touch()
    for job_id in ("running", "queued"):
        assert outsider.expect("finished", job_id=job_id)[0]["succeeded"] == 1
    assert len(outsider.expect("attempt_started", job_id="running")) == 1


def test_an_inbox_is_trimmed_behind_its_reader_and_a_gap_stops_the_service(deployment):
    outsider, deduper = deployment.outsider, deployment.spawn("deduper", trim_after="200ms")
    deduper.wait_until_ready()
    place = TopicPartition(deployment.prefix + "commands", partition_of("a", 4), OFFSET_END)
    cancel = {"type": "cancel", "id": "a"}

    def start_offset():
        return outsider.admin.list_offsets({place: OffsetSpec.earliest()})[place].result().offset

    outsider.send(cancel)
    wait_until(lambda: start_offset() == 1, "the inbox to be trimmed")
    deduper.stop()

    outsider.send(cancel)
    outsider.admin.delete_records([place])[place].result()
    assert deduper.start().process.wait(60) == 1
    assert "up to offset 1, but it now holds offsets 2 to 2" in deduper.log.read_text()

    deployment.spawn("deduper", instance="deduper-0", accept_gaps=True)
    outsider.send(cancel | {"request_id": "after"})
    assert outsider.expect("not_found", request_id="after")


def test_a_service_refuses_topics_that_were_changed_and_says_why(deployment):
    outsider, admission = deployment.outsider, deployment.start("admission")["admission"]
    admission.stop()
    name = deployment.prefix + "job-progress"
    outsider.admin.create_partitions([NewPartitions(name, 5)])[name].result()
    outsider.configure("commands", {"retention.ms": 60_000})
    assert admission.start().process.wait(60) == 1
    said = admission.log.read_text()
    assert f"topic {name} has 5 partitions, but this cluster has 4" in said
    assert "retention.ms=60000, which can lose jobs" in said
