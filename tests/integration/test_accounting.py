"""Usage, from real attempts through Faust to the command."""

import csv
import json
import sys
from datetime import datetime

import pytest
import redis

from klamm_schemas.topics import partition_of
from tests.support.waiting import wait_until

QUEUES = [f"team-{number}" for number in range(8)]
# Faust empties its queue after the seek that ends a recovery. Here that comes late, and at a time
# when a reading is in the queue, if any can be.
ON_A_BUSY_MACHINE = """
import asyncio, time
from faust.transport.consumer import Consumer
from klamm.cli import main

async def late(self, seek=Consumer.perform_seek):
    await seek(self)
    until = time.monotonic() + 3
    while time.monotonic() < until:
        await asyncio.sleep(0)
        if any(queue.qsize() for queue in self.app.flow_control._queues):
            self.app.flow_control.resume()
            return

Consumer.perform_seek = late
main()
"""


def publish(cluster, hour, revision, seconds):
    """As a scheduler does, for queues on every partition."""
    for queue in QUEUES:
        reading = {"revision": revision, "resource_seconds": {"cpu": seconds}}
        usage = {"queue": queue, "pool": "p", "hour": f"2020-01-01T{hour:02d}:00:00.000Z"}
        value = json.dumps({"version": 1, **usage, "reading": reading})
        cluster.outsider.producer.produce(
            cluster.prefix + "usage", value, queue, partition_of(queue, 4)
        )
    cluster.outsider.producer.flush()


def expect_day(cluster, cpu_hours):
    def shown():
        answer = cluster.http.get("/v1/usage?until=2020-01-01")
        return answer.is_success and [u["resource_hours"]["cpu"] for u in answer.json()["usage"]]

    wait_until(lambda: shown() == [cpu_hours] * len(QUEUES), f"{cpu_hours} CPU-hours")


def test_attempts_are_charged_for_their_time_across_a_kill_of_the_scheduler(cluster):
    outsider, gate = cluster.outsider, cluster.folder / "gate"
    command = f"sleep 1; until [ -e {gate} ]; do sleep 0.02; done"
    outsider.submit({"id": "a", "command": command, "completions": 2, "resources": {"cpu": 3}})
    outsider.expect("attempt_started", 2)
    cluster["scheduler"].kill()
    gate.touch()
    cluster["scheduler"].start()
    ends = outsider.expect("attempt_ended", 2)
    ran_s = sum(
        (
            datetime.fromisoformat(e["ended_at"]) - datetime.fromisoformat(e["started_at"])
        ).total_seconds()
        for e in ends
    )
    leases = [json.loads(v) for _, v in outsider.read("placements") if v and b"leased_at_ms" in v]
    started = [lease for lease in leases if lease["started_at_ms"]]
    held_s = ran_s + sum(lease["started_at_ms"] - lease["leased_at_ms"] for lease in started) / 1000

    def charged_s():
        rows = csv.DictReader(cluster.klamm("usage", "--by=hour", "--csv").stdout.splitlines())
        return sum(3600 * float(row["resource_hours"]) for row in rows)

    wait_until(lambda: charged_s() == pytest.approx(3 * held_s, abs=0.001), "the charge")
    assert cluster.klamm("usage").stdout.split()[:4] == ["DAY", "QUEUE", "POOL", "CPU-HOURS"]
    assert {u["queue"] for u in cluster.klamm_json("usage")["usage"]} == {"default"}


def test_repeats_restarts_scaling_and_a_flush_change_no_figure(cluster):
    assert {partition_of(queue, 4) for queue in QUEUES} == {0, 1, 2, 3}
    cluster.outsider.producer.produce(cluster.prefix + "usage", "junk", partition=0)
    for revision, seconds in [(1, 1800), (2, 3600), (2, 3600), (1, 1800)]:
        publish(cluster, 0, revision, seconds)
    expect_day(cluster, 1)

    cluster["accounting"].kill()
    publish(cluster, 0, 1, 1800)
    publish(cluster, 1, 3, 3600)
    first, second = cluster["accounting"].start(), cluster.spawn("accounting")
    expect_day(cluster, 2)

    for instance in (first, second):
        instance.wait_until_ready()
    wait_until(lambda: len(first.partitions()) == len(second.partitions()) == 2, "the halves")
    publish(cluster, 2, 4, 3600)
    expect_day(cluster, 3)
    second.stop()
    publish(cluster, 3, 5, 3600)
    expect_day(cluster, 4)

    with redis.Redis.from_url(cluster.servers.redis) as client:
        client.flushall()
    expect_day(cluster, 4)
    options = "--since=2020-01-01", "--until=2020-01-01", "--by=hour", "--queue=team-3"
    hours = [
        (u["period"][11:], u["resource_hours"])
        for u in cluster.klamm_json("usage", *options)["usage"]
    ]
    assert hours == [(f"0{hour}:00:00Z", {"cpu": 1}) for hour in range(4)]


def test_no_reading_is_lost_at_the_end_of_a_recovery(deployment):
    outsider = deployment.start("accounting").outsider
    publish(deployment, 0, 1, 60)
    wait_until(lambda: len(outsider.state("usage-by-hour")) == len(QUEUES), "an hour to recover")
    deployment["accounting"].stop()
    for hour in range(1, 24):
        publish(deployment, hour, 1, 60)
    deployment.spawn("accounting", [sys.executable, "-c", ON_A_BUSY_MACHINE])
    wait_until(lambda: len(outsider.state("usage-by-hour")) == 24 * len(QUEUES), "every hour")
