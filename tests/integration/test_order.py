"""A list of jobs reaches a `strict_fifo` queue in its order, though its ids span partitions."""

import pytest

from klamm import Client
from klamm_schemas.topics import partition_of
from tests.support.command import write_json
from tests.support.deployment import TOKEN
from tests.support.waiting import lines_of

STRICT = {"strategy": "strict_fifo", "max_running_jobs": 1}


def from_a_file(cluster, queue, jobs):
    cluster.klamm("submit", write_json(cluster.folder / "jobs.json", [queue, *jobs]))


def over_http(cluster, queue, jobs):
    assert cluster.http.post("/v1/queues", json=queue).is_success
    results = cluster.http.post("/v1/jobs", json=jobs).json()["results"]
    assert [result["job_id"] for result in results] == [job["id"] for job in jobs]


def with_its_queue_in_one_list(cluster, queue, jobs):
    commands = [{"type": "apply_queue", "queue": queue}]
    commands += [{"type": "submit", "job": job} for job in jobs]
    assert cluster.http.post("/v1/commands", json=commands).is_success


def through_the_client_and_an_alias(cluster, queue, jobs):
    assert cluster.http.post("/v1/queues", json=queue).is_success
    assert cluster.http.post("/v1/aliases", json={"name": "too", "queue": queue["name"]}).is_success
    with Client(cluster.env["KLAMM_GATEWAY"], TOKEN) as client:
        client.submit_all(job | {"queue": "too"} if n % 2 else job for n, job in enumerate(jobs))


@pytest.mark.parametrize(
    "send", [from_a_file, over_http, with_its_queue_in_one_list, through_the_client_and_an_alias]
)
def test_jobs_run_in_the_order_of_their_list(cluster, send, tmp_path):
    name, ran = send.__name__, tmp_path / "ran"
    jobs = [
        {"id": f"{name}-{n}", "queue": name, "command": f"echo {n} >> {ran}"} for n in range(10)
    ]
    assert len({partition_of(job["id"], 4) for job in jobs}) > 1
    send(cluster, {"type": "queue", "name": name, **STRICT}, jobs)
    cluster.outsider.expect("finished", 10, queue=name)
    assert " ".join(lines_of(ran)) == "0 1 2 3 4 5 6 7 8 9"


@pytest.mark.slow
def test_while_a_service_is_down_kafka_still_gets_the_whole_list(cluster):
    assert cluster.http.post("/v1/queues", json={"name": "outage", **STRICT}).is_success
    jobs = [{"id": f"outage-{n}", "queue": "outage", "command": "true"} for n in range(10)]
    cluster["rescheduler"].kill()
    try:
        results = cluster.http.post("/v1/jobs", json=jobs).json()["results"]
    finally:
        cluster["rescheduler"].start()
    assert {result["type"] for result in results} == {"pending"}
    assert results[0]["message"] == ""
    assert "may pass them" in results[-1]["message"]
    cluster.outsider.expect("finished", 10, queue="outage", state="succeeded")
