"""Whatever happens to Redis or to Kafka, the view is right or says that it is not."""

import asyncio
import signal
import sys
from contextlib import contextmanager

import pytest

from klamm.doctor.redis import check_redis
from klamm.runtime.kafka.clients import Clients
from klamm.runtime.kafka.layout import read_layout
from klamm.service.settings import ServiceSettings
from klamm_schemas.topics import TOPICS
from tests.support.deployment import DECIDERS, Deployment
from tests.support.redises import own_redis, sentinel
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def redis(tmp_path_factory):
    with own_redis(tmp_path_factory.mktemp("view") / "redis") as started:
        yield started


@pytest.fixture(scope="module")
def cluster(servers, redis, tmp_path_factory):
    with Deployment(servers, tmp_path_factory.mktemp("cluster"), redis=redis.url) as made:
        yield made.start(*DECIDERS, "executor", "projector", "gateway")


@pytest.fixture
def small(servers, tmp_path):
    """Enough for jobs to exist, with one partition. No service is started yet."""
    with Deployment(servers, tmp_path, partitions=1) as made:
        yield made


@contextmanager
def frozen(*instances):
    for instance in instances:
        instance.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        for instance in instances:
            instance.process.send_signal(signal.SIGCONT)


def states(cluster):
    answer = cluster.http.get("/v1/jobs")
    return {job["id"]: job["state"] for job in answer.json()["jobs"]} if answer.is_success else None


def expect_jobs(cluster, *job_ids):
    wait_until(lambda: set(states(cluster) or ()) == set(job_ids), f"the jobs {job_ids}", 40)


def add_jobs(cluster, *job_ids):
    jobs = [{"id": job_id, "command": "true", "suspend": True} for job_id in job_ids]
    results = cluster.http.post("/v1/jobs", json=jobs).json()["results"]
    assert {result["type"] for result in results} == {"accepted"}


def run(cluster, job_id):
    cluster.http.post("/v1/jobs", json={"id": job_id, "command": f"echo I am {job_id}"})
    wait_until(lambda: (states(cluster) or {}).get(job_id) == "succeeded", job_id)


def log_of(cluster, job_id):
    page = cluster.http.get(f"/v1/jobs/{job_id}/logs").json()
    return page.get("text", page.get("detail"))


def diagnosis(cluster):
    """Of Redis alone, since the other checks take seconds."""
    names = ("kafka", "redis", "topic_prefix")
    settings = ServiceSettings(**{name: cluster.env[f"KLAMM_{name.upper()}"] for name in names})

    async def check():
        return await check_redis(settings, await read_layout(Clients(settings, "doctor")))

    finding = asyncio.run(check())
    return f"{finding.level}: {finding.message}"


def test_a_redis_that_restarts_from_a_snapshot_gets_what_it_has_lost(cluster, redis):
    gate = cluster.folder / "gate"
    cluster.outsider.submit({"id": "a", "command": f"until [ -e {gate} ]; do sleep 0.02; done"})
    wait_until(lambda: states(cluster) == {"a": "running"}, "the job to run")
    redis.client.save()
    gate.touch()
    run(cluster, "b")
    wait_until(lambda: states(cluster)["a"] == "succeeded", "the first job")
    with frozen(cluster["projector"]):
        redis.kill()
        redis.start()
        answer = cluster.http.get("/v1/jobs/b")
    wait_until(lambda: states(cluster) == dict.fromkeys("ab", "succeeded"), "the repair", 30)
    assert log_of(cluster, "b") == "I am b\n"
    assert (answer.status_code, "lost its latest writes" in answer.text) == (503, True)


@pytest.mark.parametrize("policy", ["volatile-lru", "allkeys-lru"])
def test_an_eviction_is_an_error_until_there_is_room_again(cluster, redis, policy):
    run(cluster, policy)
    with frozen(cluster["projector"]):
        redis.client.config_set("maxmemory-policy", policy, "maxmemory", 1)
        wait_until(lambda: not redis.client.keys("*:logs:*"), "the eviction")
        redis.client.config_set("maxmemory", "1gb")
        assert cluster.http.get(f"/v1/jobs/{policy}/logs").status_code == 503
        assert (states(cluster) is not None) == (policy == "volatile-lru")
        assert diagnosis(cluster).startswith("fault")
    wait_until(lambda: log_of(cluster, policy) == f"I am {policy}\n", "the repair", 30)
    wait_until(lambda: diagnosis(cluster).startswith(f"warning: under {policy}"), "the doctor", 30)
    redis.client.config_set("maxmemory-policy", "noeviction", "maxmemory", 0)


def test_the_eviction_of_one_small_key_is_noticed(cluster, redis):
    run(cluster, "whole")
    with frozen(cluster["projector"]):
        redis.client.set("another-program's", "x" * 50_000_000)
        limit = redis.client.info()["used_memory"] - 1000
        redis.client.config_set("maxmemory-policy", "allkeys-random", "maxmemory", limit)
        wait_until(lambda: cluster.http.get("/v1/jobs").status_code == 503, "a refusal", 10)
        redis.client.delete("another-program's")
        redis.client.config_set("maxmemory-policy", "noeviction", "maxmemory", 0)
        assert states(cluster) is None
    wait_until(lambda: diagnosis(cluster).startswith("ok"), "the repair", 30)
    assert log_of(cluster, "whole") == "I am whole\n"


def test_a_full_redis_is_a_fault_and_its_answers_say_that_they_are_late(cluster, redis):
    redis.client.config_set("maxmemory", 1)
    assert diagnosis(cluster).startswith("fault: is full")
    cluster.outsider.submit({"id": "unseen", "command": "true"})
    wait_until(
        lambda: "klamm-lag" in cluster.http.get("/v1/jobs/unseen/summary").headers, "lag", 30
    )
    assert "projector is " in cluster.klamm("list").stderr
    redis.client.config_set("maxmemory", 0)
    wait_until(lambda: states(cluster).get("unseen") == "succeeded", "the view")
    wait_until(lambda: "klamm-lag" not in cluster.http.get("/v1/jobs").headers, "no lag", 30)


def test_a_frozen_service_shows_in_answers_and_in_the_gateways_metrics(cluster):
    def lag_s(service):
        samples = cluster["gateway"].samples("klamm_service_lag_seconds")
        return {sample.labels["service"]: sample.value for sample in samples}.get(service, 0)

    cluster.http.post(
        "/v1/queues", json={"name": "limited", "max_running_jobs": 9}
    ).raise_for_status()
    with frozen(cluster["admission"]):
        cluster.http.post("/v1/jobs", json={"id": "stuck", "command": "true", "queue": "limited"})
        wait_until(lambda: lag_s("admission") >= 12, "the lag")
        shown = cluster.klamm("status", "stuck")
    assert "admission is " in shown.stderr
    assert "waits for admission to answer for queue limited" in shown.stdout
    assert lag_s("rescheduler") < 12


def test_compression_can_be_turned_on_and_off_under_a_view(small):
    small.start("deduper", "rescheduler", "gateway")
    job_ids = ["plain", "compressed", "plain-again"]
    for count, job_id in enumerate(job_ids, start=1):
        projector = small.spawn("projector", compress_view=job_id == "compressed")
        projector.wait_until_ready()
        add_jobs(small, job_id)
        expect_jobs(small, *job_ids[:count])
        if count > 1:
            # Its new record is then of another form than its spec.
            small.klamm("cancel", earlier := job_ids[count - 2])
            wait_until(lambda job_id=earlier: states(small)[job_id] == "cancelled", earlier)
        projector.stop()
    small.spawn("projector").wait_until_ready()
    assert [small.klamm_json("status", job_id)["id"] for job_id in job_ids] == job_ids
    for job_id in job_ids:
        assert small.http.get(f"/v1/jobs/{job_id}/spec").json()["command"] == "true"


def test_a_sentinel_moves_the_view_to_a_replica_that_lags(small, tmp_path):
    with own_redis(tmp_path / "old") as old, own_redis(tmp_path / "new") as new:
        new.follow(old)
        with sentinel(tmp_path / "sentinel", old) as watcher:
            small.env["KLAMM_REDIS"] = f"redis+sentinel://{watcher.address}/view/2"
            small.start("deduper", "rescheduler", "projector", "gateway")
            add_jobs(small, "copied")
            wait_until(lambda: "db2" in new.client.info(), "the copy")
            new.client.config_set("masteruser", "nobody", "masterauth", "wrong")
            old.client.client_kill_filter(_type="replica")
            add_jobs(small, "lost")
            old.kill()
            expect_jobs(small, "copied", "lost")
            assert diagnosis(small).startswith("ok")


def test_a_demoted_primary_is_left_once_its_name_has_moved(small, tmp_path):
    name = tmp_path / "primary"
    with (
        own_redis(tmp_path / "old", "unixsocket socket") as old,
        own_redis(tmp_path / "new", "unixsocket socket") as new,
    ):
        name.symlink_to(old.folder / "socket")
        small.env["KLAMM_REDIS"] = f"unix://{name}"
        small.start("deduper", "rescheduler", "projector", "gateway")
        add_jobs(small, "before")
        old.follow(new)
        assert diagnosis(small).startswith("fault: is a replica")
        name.unlink()
        name.symlink_to(new.folder / "socket")
        add_jobs(small, "after")
        expect_jobs(small, "before", "after")


def test_a_redis_cluster_is_refused_by_name(small, tmp_path):
    with own_redis(tmp_path / "shard", "cluster-enabled yes", "cluster-port 0") as shard:
        small.env["KLAMM_REDIS"] = shard.url
        projector = small.spawn("projector")
        small.start("gateway")
        assert projector.process.wait(60) == 2
        said = projector.log.read_text(), small.http.get("/v1/jobs").text, diagnosis(small)
        assert all("Redis Cluster" in text for text in said), said


def empty_kafka(cluster, kept=()):
    """Services that start afterwards create the topics again, with offsets from 0."""
    admin, names = cluster.outsider.admin, [t.name for t in TOPICS if t.name not in kept]
    for name in ("deduper", "rescheduler"):
        cluster[name].stop()
    for deletion in admin.delete_topics([cluster.prefix + name for name in names]).values():
        deletion.result()
    for name in ("deduper", "rescheduler"):
        cluster[name].start().wait_until_ready()


def test_the_view_follows_a_kafka_that_is_restored_and_then_replaced(small, redis):
    small.env["KLAMM_REDIS"] = f"{redis.url}/1"
    small.start("deduper", "rescheduler", "projector", "gateway")
    add_jobs(small, "forgotten")

    # The topics outgrow the projector's offsets before it looks at them again.
    small["projector"].stop()
    empty_kafka(small, kept=["layout"])
    others = [f"other-{number}" for number in range(10)]
    small.outsider.submit(*({"id": job_id, "command": "true"} for job_id in others))
    small.outsider.expect("accepted", len(others))
    small["projector"].start()
    expect_jobs(small, *others)

    # The gateway and the projector stay up.
    empty_kafka(small)
    small["gateway"].wait_until_ready()
    wait_until(lambda: states(small) == {}, "the view of the new cluster")
    add_jobs(small, "new")
    expect_jobs(small, "new")


def test_a_log_of_single_bytes_takes_little_of_redis_and_shows_while_the_job_runs(cluster, redis):
    program = "import os, time\nfor n in range(130_000): os.write(1 + n % 2, b'x')\ntime.sleep(300)"
    job = {"id": "bytes", "command": [sys.executable, "-c", program]}
    uid = cluster.http.post("/v1/jobs", json=job).json()["uid"]
    wait_until(lambda: log_of(cluster, "bytes") == "x" * 130_000, "the whole log")
    (key,) = redis.client.keys(f"*:logs:{uid}")
    assert redis.client.memory_usage(key, samples=0) < 100_000
    cluster.outsider.send({"type": "cancel", "id": "bytes"})
