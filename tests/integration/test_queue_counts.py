"""Running and waiting jobs, as `klamm queue list` counts them."""

import json

import pytest
from redis import Redis

from klamm.view.keys import Keys
from tests.support.waiting import wait_until

SETTINGS = {"node_resources": "cpu=2"}
SLEEP = {"command": "sleep 300"}


def status_of(cluster, queue):
    found = cluster.http.get("/v1/queues").json().get("queues", [])
    return next((each["status"] for each in found if each["name"] == queue), {})


def expect(cluster, queue, **counts):
    wanted = {f"{name}_jobs": count for name, count in counts.items()}
    wait_until(lambda: wanted.items() <= status_of(cluster, queue).items(), wanted, timeout_s=30)


def send(cluster, verb, *job_ids):
    cluster.outsider.send(*({"type": verb, "id": job_id} for job_id in job_ids))


@pytest.fixture
def full(cluster, request):
    """A job of the default queue has the whole node."""
    job_id = request.node.name
    cluster.outsider.submit({"id": job_id, "resources": {"cpu": 2}, **SLEEP})
    cluster.outsider.expect("attempt_started", job_id=job_id)
    yield job_id
    send(cluster, "cancel", job_id)


def test_a_job_waits_whether_it_lacks_quota_or_nodes(cluster, full):
    cluster.http.post("/v1/queues", json={"name": "q", "quota": {"cpu": {"nominal": 3}}})
    job, ids = {"queue": "q", **SLEEP}, ["a", "b", "c", "d"]
    cluster.outsider.submit(*(job | {"id": job_id} for job_id in ids))
    cluster.outsider.submit(job | {"id": "child", "depends_on": [full, "a"]})
    cluster.outsider.submit(job | {"id": "paused", "suspend": True})
    expect(cluster, "q", admitted=3, waiting=1)
    expect(cluster, "q", running=0, pending=4)

    listed = cluster.klamm("queue", "list")
    header, _, row = (line.split() for line in listed.stdout.splitlines())
    shown = dict(zip(header, row, strict=False))
    assert [shown[name] for name in ("RUNNING", "WAITING", "ADMITTED", "USED")] == list("0433")
    assert "USED is the quota that ADMITTED jobs hold" in listed.stderr
    for metric, expected in {"running": [1, 0], "pending": [0, 4], "waiting": [0, 1]}.items():
        samples = cluster["gateway"].samples(f"klamm_queue_{metric}_jobs")
        assert [sample.value for sample in samples] == expected

    send(cluster, "cancel", full)
    expect(cluster, "q", running=2, pending=2)
    expect(cluster, "default", running=0, pending=0)
    send(cluster, "delete", *ids)
    expect(cluster, "q", running=0, pending=0)


def test_counts_that_a_projector_of_the_release_let_go_stale_are_hidden_then_redone(cluster, full):
    cluster.outsider.submit({"id": "behind", **SLEEP})
    expect(cluster, "default", running=1, pending=1)
    cluster["projector"].stop()
    with Redis.from_url(cluster.servers.redis, decode_responses=True) as redis:
        cluster_id = json.loads(cluster.outsider.read("layout")[0][1])["cluster_id"]
        for partition in range(4):
            keys = Keys(cluster_id, partition)
            redis.hset(keys.cursor, "owner", "one that keeps no counts")
            redis.hset(keys.counts, "pending/default", 7)
    expect(cluster, "default", running=None, pending=None)
    assert cluster.klamm("queue", "list").stdout.splitlines()[1].split()[2:4] == ["-", "-"]
    cluster["projector"].start()
    expect(cluster, "default", running=1, pending=1)
    send(cluster, "cancel", "behind")
