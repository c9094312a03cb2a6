"""The Python client and the event stream, on a cluster."""

import asyncio
import json
from datetime import UTC, datetime, timedelta
from itertools import islice

import pytest
from confluent_kafka import Producer

from klamm import AsyncClient, BadInputError, Client, ForbiddenError, NotFoundError, RejectedError
from klamm_schemas.events import Finished
from tests.support.deployment import TOKEN
from tests.support.examples import example
from tests.support.waiting import wait_until

LIFE = ["accepted", "admitted", "attempt_started", "attempt_ended", "finished"]


def test_a_job_is_submitted_watched_waited_for_and_read(client, tmp_path):
    labels = {"note": "a line\u2028separator\n\nid: 1"}
    job = {"command": ["pwd"], "working_dir": tmp_path, "timeout": timedelta(minutes=1)}
    result = client.submit(job, id="whole", labels=labels)
    events = list(client.watch(result))
    assert [(event.type, event.labels) for event in events] == [(kind, labels) for kind in LIFE]
    assert isinstance(events[-1], Finished)
    assert client.wait(result).attempts[0].exit_code == 0
    assert client.logs("whole") == "".join(client.follow_logs("whole")) == f"{tmp_path}\n"
    assert list(client.watch("whole")) == events
    assert client.submit(job, id="whole", labels=labels).type == "duplicate"


def test_the_asynchronous_client_does_the_same(cluster):
    async def one(client, number):
        result = await client.submit(command=f"echo {number}")
        types = [event.type async for event in client.watch(result)]
        return types, (await client.wait(result)).state, await client.logs(result)

    async def main():
        async with AsyncClient(cluster.env["KLAMM_GATEWAY"], TOKEN) as client:
            with pytest.raises(NotFoundError):
                await client.cancel("ghost")
            return await asyncio.gather(*(one(client, number) for number in range(5)))

    assert asyncio.run(main()) == [(LIFE, "succeeded", f"{number}\n") for number in range(5)]


def test_each_refusal_is_an_error_that_names_its_cause(cluster, client):
    job = client.submit(id="held", command="true", suspend=True)
    with pytest.raises(RejectedError, match="different spec"):
        client.submit(id="held", command="false")
    with pytest.raises(BadInputError, match="did you mean 'command'"):
        client.submit(comand="true")
    with pytest.raises(BadInputError, match="not a valid name"):
        client.status("../queues")
    with pytest.raises(TimeoutError, match="still suspended"):
        client.wait(job, timeout=0.1)
    with Client(client.url, "wrong") as stranger, pytest.raises(ForbiddenError, match="wrong"):
        stranger.nodes()
    client.cancel(job)
    assert client.wait(job).state == "cancelled"


def test_a_result_names_one_incarnation(client):
    old = client.submit(id="twice", command="echo old")
    client.wait(old)
    client.delete(old)
    new = client.submit(id="twice", command="true", suspend=True)
    with pytest.raises(NotFoundError):
        client.cancel(old)
    with pytest.raises(NotFoundError):
        client.explain(old)
    with pytest.raises(RejectedError, match="different spec"):
        client.rerun(old, new_id=client.submit(command="false").job_id)
    assert client.logs(old) == client.logs(client.wait(client.rerun(old))) == "old\n"
    assert (client.wait(old).state, client.summary(new).state) == ("succeeded", "suspended")


def test_a_batch_is_filtered_by_queue_state_label_and_id(client):
    jobs = (
        {"id": f"Many-{n}", "command": "true", "queue": f"q{n % 2}", "labels": {"third": n % 3}}
        for n in range(1200)
    )
    assert {result.type for result in client.submit_all(jobs)} == {"accepted"}
    found = client.jobs(queue="q1", state="queued", labels={"third": "0"}, search="many-11")
    expected = [n for n in range(1200) if n % 6 == 3 and str(n).startswith("11")]
    assert sorted(int(job.id[5:]) for job in found) == expected


def test_a_stream_resumes_from_its_cursor_and_across_a_killed_gateway(cluster, client):
    labels, began_at = {"test": "stream"}, datetime.now(UTC)
    jobs = [{"command": "true", "labels": labels}] * 10
    for result in client.submit_all(jobs):
        client.wait(result)
    stream = client.events(labels=labels, since=began_at)
    seen = list(islice(stream, 7))
    cluster["gateway"].kill()
    cluster["gateway"].start().wait_until_ready()
    client.submit_all(jobs)
    seen += islice(stream, 93)
    stream.close()
    assert len({(event.uid, event.seq) for event, _ in seen}) == 100

    rest = client.events(labels=labels, after=seen[29].cursor, follow=False)
    assert {(e.uid, e.seq) for e, _ in rest} == {(e.uid, e.seq) for e, _ in seen[30:]}
    shown = cluster.klamm("events", "--label", "test=stream", "--type", "finished", "--json").stdout
    assert [json.loads(line)["state"] for line in shown.splitlines()] == ["succeeded"] * 20


def test_a_job_is_waited_for_although_the_view_does_not_show_it_yet(cluster, client):
    cluster["projector"].stop()
    job = client.submit(command="true")
    cluster["projector"].start()
    assert client.wait(job).state == "succeeded"


def test_since_finds_events_whose_transaction_is_still_open(cluster):
    topic, since = cluster.prefix + "events", datetime.now(UTC).isoformat()
    with Producer(cluster.outsider.config | {"transactional.id": cluster.prefix + "slow"}) as slow:
        slow.init_transactions()
        slow.begin_transaction()
        slow.produce(topic, '{"type": "late"}', partition=0)
        slow.flush()
        query = {"since": since, "type": "late", "follow": False}
        with cluster.http.stream("GET", "/v1/events", params=query) as answer:
            slow.commit_transaction()
            assert b'data: {"type": "late"}' in answer.read()


def test_a_cursor_that_cannot_be_resumed_is_refused(cluster):
    def ask(**headers):
        return cluster.http.get("/v1/events?follow=false", headers=headers)

    cursor = ask().text.split("id: ")[1].split()[0]
    assert ask(**{"Last-Event-ID": cursor}).status_code == 200
    assert ask(**{"Last-Event-ID": "other" + cursor}).status_code == 422
    assert ask(**{"Last-Event-ID": cursor + "999999"}).status_code == 410


def test_a_shell_completes_ids_and_queues(cluster, client):
    client.submit(id="complete-me", command="true")

    def offered(line):
        shell = {"COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
        return cluster.klamm(env=shell | {"_KLAMM_COMPLETE": "complete_bash"}).stdout.split()

    assert offered("klamm status compl") == ["complete-me"]
    assert offered("klamm list --queue d") == ["default"]


@pytest.mark.parametrize("name", ["sweep", "asyncio"])
def test_the_documented_programs_run(cluster, name):
    assert "succeeded" in example("reference/client.md", name).run(cluster)


def test_a_node_shows_its_load_even_when_cordoned(cluster, client):
    job = client.submit(command="sleep 300", completions=3, resources={"cpu": "500m"})
    wait_until(lambda: client.summary(job).running == 3, "the attempts")
    cluster.klamm("node", "cordon", client.nodes()[0].name)
    wait_until(lambda: client.nodes()[0].attempts == 3, "the load")
    (node,) = client.nodes()
    assert (node.state, node.used, node.load["cpu"]) == ("cordoned", {"cpu": "1500m"}, 1.5 / 16)
    client.cancel(job)
    wait_until(lambda: client.nodes()[0].used == {}, "the load to go")
    cluster.klamm("node", "uncordon", node.name)


def test_a_job_gets_the_login_name_unless_it_names_a_user_and_a_rerun_keeps_it(
    cluster, monkeypatch
):
    monkeypatch.setenv("LOGNAME", "LAB\\zoë")
    with Client(cluster.env["KLAMM_GATEWAY"], TOKEN) as client:
        jobs = client.submit_all([{"command": "true"}, {"command": "true", "user": "ada"}])
        assert [client.wait(job).user for job in jobs] == ["LAB\\zoë", "ada"]
    for job, user in zip(jobs, ["LAB\\zoë", "ada"], strict=True):
        (again,) = cluster.klamm_json("rerun", job.job_id, env={"LOGNAME": "grace"})["results"]
        assert f"user:      {user}\n" in cluster.klamm("status", again["job_id"]).stdout
    assert not [value for _, value in cluster.outsider.read("dead-letters") if b"user" in value]


def test_over_http_the_default_user_is_a_header(cluster):
    def submit(job_id, user):
        job = {"id": job_id, "command": "true"}
        return cluster.http.post("/v1/jobs", json=job, headers={"Klamm-User": user})

    assert [submit("hers", "ada").status_code, submit("hers", "grace").status_code] == [201, 200]
    assert submit("nobodys", "").status_code == 201
    users = [cluster.http.get(f"/v1/jobs/{name}").json()["user"] for name in ("hers", "nobodys")]
    assert users == ["ada", None]
    for user, cause in [("%ff", "is not percent-encoded UTF-8"), ("%20", "is empty")]:
        refused = submit("bad", user)
        assert refused.status_code == 422
        assert refused.json()["detail"] == f"the header klamm-user {cause}"
