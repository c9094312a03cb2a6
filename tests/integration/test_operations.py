"""What an operator sees, and what outages do."""

import signal
import threading
import time

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, Producer, TopicPartition

from klamm.local.names import SERVICES
from klamm_schemas.topics import partition_of
from tests.support.batches import MarkedBatch
from tests.support.waiting import wait_for_pids, wait_until

pytestmark = pytest.mark.slow

SETTINGS = {"node_timeout": 15}


def doctor(cluster, expect=0, **env):
    findings = cluster.klamm_json("doctor", expect=expect, env=env)["findings"]
    assert all(finding["advice"] for finding in findings if finding["level"] != "ok")
    return {f["check"]: f["message"] for f in findings if f["level"] != "ok"}


def test_metrics_count_what_happened(cluster):
    cluster.outsider.submit(
        {"id": "ran", "command": "true"}, {"id": "waits", "command": "true", "queue": "none"}
    )
    cluster.outsider.expect("finished", job_id="ran")
    rescheduler = cluster["rescheduler"]

    def jobs():
        return {s.labels["reason"]: s.value for s in rescheduler.samples("klamm_jobs") if s.value}

    wait_until(lambda: jobs() == {"CompletionsReached": 1, "QueueNotFound": 1}, "the census")
    waits = rescheduler.samples("klamm_wait_seconds_count")
    assert {s.labels["until"]: s.value for s in waits} == {"admitted": 1, "started": 1}
    for name in SERVICES:
        assert cluster[name].metric("klamm_ready") == 1
        assert (
            name in ("gateway", "accounting")
            or cluster[name].metric("klamm_commit_seconds_count") > 0
        )
    assert doctor(cluster, KLAMM_REPLICAS="2") == {
        "replicas": "every topic: 1 replica, but KLAMM_REPLICAS calls for 2"
    }


def test_the_doctor_asks_the_gateway_and_shows_the_backlog(deployment):
    deployment.start("deduper", "gateway")
    deployment.outsider.send(*[{"type": "submit", "job": {"id": "a", "command": "true"}}] * 5000)

    def backlog():
        return doctor(deployment, expect=1, KLAMM_KAFKA="", KLAMM_REDIS="").get("backlog")

    held = int(wait_until(backlog, "the backlog").split()[3])
    assert 1000 <= held < 5000


def test_metrics_cover_quota_preemptions_follow_ups_and_nodes(cluster):
    def values(service, name, **labels):
        return [
            s.value for s in cluster[service].samples(name) if labels.items() <= s.labels.items()
        ]

    queue = {"quota": {"cpu": {"nominal": 3}}, "preemption": {"within_queue": "lower_priority"}}
    job = {"queue": "seen", "command": "sleep 300", "resources": {"cpu": 2}}
    outsider = cluster.outsider
    outsider.send({"type": "apply_queue", "queue": {"name": "seen", **queue}})
    outsider.submit({"id": "flaky", "queue": "seen", "command": "false", "backoff_limit": 1})
    outsider.expect("follow_up_scheduled", job_id="flaky")
    outsider.send({"type": "cancel", "id": "flaky"})
    outsider.submit({"id": "low", **job})
    outsider.expect("attempt_started", job_id="low")
    outsider.submit({"id": "high", "priority": 1, **job})
    outsider.expect("attempt_started", job_id="high")

    expected = {
        ("rescheduler", "klamm_preemptions_total"): [1],
        ("rescheduler", "klamm_follow_ups_total"): [1],
        ("rescheduler", "klamm_lost_attempts_total"): [0],
        ("gateway", "klamm_quota_nominal"): [3],
        ("gateway", "klamm_quota_used"): [2],
        ("gateway", "klamm_queue_waiting_jobs"): [1],
        ("gateway", "klamm_queue_share"): [2 / 16],
    }
    wait_until(lambda: {key: values(*key, queue="seen") for key in expected} == expected, "metrics")
    assert [values("gateway", "klamm_nodes", state=s) for s in ("ready", "lost")] == [[1], [0]]
    cluster.klamm("cancel", "low", "high")


def test_a_stopped_service_shows_as_lag_in_kafkas_tools_and_to_the_doctor(cluster):
    outsider, group = cluster.outsider, cluster.prefix + "deduper"
    place = TopicPartition(cluster.prefix + "commands", partition_of("lag", 4))

    def committed():
        request = [ConsumerGroupTopicPartitions(group, [place])]
        answer = outsider.admin.list_consumer_group_offsets(request)[group].result()
        return answer.topic_partitions[0].offset

    assert doctor(cluster) == {}
    before = committed()
    cluster["deduper"].stop()
    outsider.send(*[{"type": "cancel", "id": "lag"}] * 5)
    assert doctor(cluster, expect=1) == {"deduper": "no instance is running; lag 5"}
    cluster["deduper"].start()
    wait_until(lambda: committed() == before + 5, "the group's offset")


def test_the_doctor_names_a_partition_that_is_stuck(cluster):
    outsider = cluster.outsider
    with Producer(outsider.config | {"transactional.id": cluster.prefix + "slow"}) as slow:
        slow.init_transactions()
        slow.begin_transaction()
        slow.produce(cluster.prefix + "commands", "{}", "never", partition=3)
        slow.flush()
        outsider.submit(*({"id": f"busy-{n}", "command": "true"} for n in range(8)))
        assert doctor(cluster, expect=1) == {"deduper": "1 instance, stuck in partition 3"}
        slow.abort_transaction()


def test_the_doctor_names_a_wrong_topic_and_a_pool_with_no_node(cluster):
    def apply(pool):
        cluster.klamm("apply", "-", input=f"{{name: far, pool: {pool}}}")

    apply("gpu")
    cluster.outsider.configure("leases", {"cleanup.policy": "delete"})
    faults = doctor(cluster, expect=1)
    cluster.outsider.configure("leases", {"cleanup.policy": "compact"})
    apply("default")
    assert "leases has cleanup.policy=delete" in faults.pop("topics")
    assert faults == {"pool gpu": "has no node that is ready, so the jobs of far cannot start"}


def test_jobs_run_while_redis_is_down_and_the_view_comes_back(cluster):
    with cluster.servers.killed("redis"):
        cluster.klamm("submit", "-", input="{id: blind, command: 'true'}")
        cluster.outsider.expect("finished", job_id="blind", state="succeeded")
        assert "Redis does not answer" in cluster.http.get("/v1/jobs/blind").json()["detail"]
        assert "redis" in doctor(cluster, expect=1)
        assert not cluster["projector"].is_ready()
    assert cluster.klamm_json("status", "blind")["state"] == "succeeded"


def test_a_killed_broker_costs_no_job_and_no_node(cluster):
    batch = MarkedBatch(cluster, "outage", 300)
    batch.publish_twice()
    batch.expect("finished", 20)
    began_at = time.monotonic()
    with cluster.servers.killed("kafka"):
        for name in SERVICES:
            wait_until(lambda name=name: not cluster[name].is_ready(), f"{name} to notice")
            assert cluster[name].probe("/healthz").is_success
        assert "kafka" in doctor(cluster, expect=1)
        wait_until(lambda: time.monotonic() - began_at > SETTINGS["node_timeout"], "the timeout")
    batch.check_each_ran_once()
    for name in SERVICES:
        cluster[name].wait_until_ready()
    cluster.klamm("submit", "--wait", "--", "true")
    assert "executor lost" not in cluster["scheduler"].log.read_text()


def test_a_scheduler_that_is_frozen_for_longer_than_the_timeout_loses_no_node(deployment):
    deployment.env["KLAMM_NODE_TIMEOUT"] = "6s"
    outsider, pids = deployment.start(*SERVICES[:5]).outsider, deployment.folder / "pids"
    outsider.submit({"id": "long", "command": f"echo $$ >> {pids}; sleep 300"})
    wait_for_pids(pids, 1)
    executor = deployment["executor"]
    deployment["scheduler"].process.send_signal(signal.SIGSTOP)
    enough = executor.metric("klamm_commit_seconds_count") + 9
    wait_until(lambda: executor.metric("klamm_commit_seconds_count") >= enough, "nine heartbeats")
    deployment["scheduler"].process.send_signal(signal.SIGCONT)
    outsider.send({"type": "cancel", "id": "long"})
    outsider.expect("finished", job_id="long")
    assert [event["state"] for event in outsider.expect("attempt_ended")] == ["stopped"]


def test_a_gateway_that_was_held_up_refuses_no_submit(deployment):
    gateway = deployment.start("deduper", "rescheduler", "gateway")["gateway"]
    gateway.process.send_signal(signal.SIGSTOP)
    # Long enough for it to doubt that Kafka still answers.
    waking = threading.Timer(6, gateway.process.send_signal, [signal.SIGCONT])
    waking.start()
    answer = deployment.http.post("/v1/jobs", json={"command": "true"})
    assert answer.status_code == 201, answer.text


def test_a_service_is_live_but_not_ready_while_it_restores(deployment):
    outsider = deployment.start("admission").outsider
    deployment["admission"].stop()
    # A restore cannot get past another writer's open transaction.
    with Producer(outsider.config | {"transactional.id": deployment.prefix + "slow"}) as slow:
        slow.init_transactions()
        slow.begin_transaction()
        slow.produce(deployment.prefix + "assigned-queues", "{}", "never", partition=2)
        slow.flush()
        admission = deployment["admission"].start()

        def readiness():
            return (answer := admission.probe("/readyz")) and (answer.status_code, answer.text)

        wait_until(lambda: readiness() == (503, "partition 2: restoring\n"), "the others")
        assert admission.probe("/healthz").is_success
        slow.abort_transaction()
    admission.wait_until_ready()
