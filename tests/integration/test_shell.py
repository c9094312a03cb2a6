"""What people do with jobs after they have submitted them, on real processes."""

import json
import subprocess
from datetime import timedelta

import pytest
import redis

from klamm import BadInputError, Client
from tests.support.command import KLAMM
from tests.support.deployment import DECIDERS, Deployment
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

NO_INPUT = {"stdin": subprocess.DEVNULL}


@pytest.fixture(scope="module")
def cluster(servers, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shell")
    with Deployment(servers, folder, keyring_file=folder / "keyring") as made:
        yield made.start(*DECIDERS, "executor", "projector", "gateway")


def with_token(cluster, name, *options):
    secret = cluster.klamm("token", "create", name, *options).stdout.strip()
    return Client(cluster.env["KLAMM_GATEWAY"], secret)


def ids(jobs):
    return sorted(getattr(job, "id", None) or job.job_id for job in jobs)


def test_a_repaired_sweep_has_one_table_until_a_part_is_deleted(cluster, client, tmp_path):
    script = (
        f'#!/bin/sh\n[ $NEEDS -le $(cat {tmp_path}/round) ] && echo "$X" > $KLAMM_RESULT_FILE\n'
    )
    rows = [{"X": x, "NEEDS": n} for x, n in (("-1", "0"), ("=1+1", "2"), ("007", "1"))]
    job = {"id": "r0", "command": "./run", "files": {"run": script}, "each": rows}
    for number in range(3):
        (tmp_path / "round").write_text(str(number))
        if number:
            client.wait(client.rerun(f"r{number - 1}", failed=True, new_id=f"r{number}"))
        else:
            client.wait(client.submit(job))
            assert "no row for 2 indexes: 1,2" in cluster.klamm("results", "r0").stderr

    expected = "index,X,NEEDS,result\n0,-1,0,-1\n1,'=1+1,2,'=1+1\n2,007,1,007\n"
    assert cluster.klamm("results", "r0", "--csv").stdout == expected
    whole = client.results("r0")
    assert whole == client.results("r1") == client.results("r2")
    assert (whole.jobs, whole.missing, whole.has_deleted_jobs) == (["r0", "r1", "r2"], 0, False)
    page = cluster.http.get("/v1/jobs/r1/results?from_index=1&limit=1").json()
    assert ([row["index"] for row in page["results"]], page["next"]) == ([1], 2)

    with redis.from_url(cluster.servers.redis) as view:
        prefix = next(view.scan_iter(f"*:job:{client.summary('r0').uid}")).rsplit(b":", 3)[0]
        view.delete(*view.scan_iter(prefix + b":*"))
    wait_until(lambda: cluster.http.get("/v1/jobs").is_success, "the rebuilt view")
    assert client.results("r2") == whole

    client.delete("r1")
    shown = cluster.klamm("results", "r0", "--json")
    assert [row["index"] for row in json.loads(shown.stdout)["results"]] == [0, 1]
    assert "has been deleted" in shown.stderr
    client.delete("r0")
    left = client.results("r2")
    assert (left.has_deleted_jobs, left.missing_indexes) == (True, "0,2")


def test_a_matrix_gives_its_values_and_no_result_is_null(client):
    job = client.wait(client.submit(command="true", matrix={"B": [1, 2], "A": ["x", "y"]}))
    rows = client.results(job).results
    assert [(*row.env.values(), row.result) for row in rows] == [
        (b, a, None) for b in "12" for a in "xy"
    ]


def test_use_and_progress_show_while_a_job_runs_and_usage_after(cluster, client, tmp_path):
    command = (
        f"echo 0.4 epoch 4 > $KLAMM_PROGRESS_FILE; until [ -e {tmp_path}/go ]; do sleep 1; done"
    )
    job = client.submit(id="busy", command=command, user="ada", resources={"cpu": 2})
    wait_until(lambda: (now := client.status(job)).progress and now.usage, "a sample")
    assert "progress:  40% epoch 4\n" in cluster.klamm("status", "busy").stdout
    assert "busy: 40% epoch 4\n" in cluster.klamm("wait", "busy", "--timeout=2", expect=124).stderr
    (load,) = cluster.klamm_json("top", "--user=ada")["jobs"]
    assert (load["id"], load["queue"], load["asked"]) == ("busy", "default", {"cpu": "2"})
    assert load["measured"]["memory_bytes"] > 0
    assert client.nodes()[0].measured.memory_bytes > 0

    (tmp_path / "go").touch()
    ended = client.wait(job)
    assert ended.usage == ended.attempts[0].usage
    assert (ended.usage.max_memory_bytes > 0, ended.progress, client.top()) == (True, None, [])


def test_a_spec_and_the_definitions_can_be_sent_again(cluster, client):
    job = {"id": "007", "command": "true", "env": {"KEY": "no"}, "queue": "mine", "suspend": True}
    client.submit(job)
    assert (
        "duplicate"
        in cluster.klamm("submit", "-", input=cluster.klamm("spec", "007").stdout).stdout
    )
    with with_token(cluster, "owner", "--role=submit", "--queue=mine") as owner:
        assert owner.spec("007") == job
    with with_token(cluster, "reader", "--role=read") as reader:
        assert reader.spec("007") == job | {"env": {"KEY": None}}

    quota = {"cpu": {"nominal": 4, "borrowing_limit": 1}}
    definitions = {
        "flavors": {
            "name": "spot",
            "node_labels": {"spot": "yes"},
            "node_taints": ["a:NoSchedule"],
        },
        "cohorts": {"name": "lab", "quota": {"cpu": {"nominal": 2}}},
        "queues": {"name": "q", "cohort": "lab", "flavors": [{"name": "spot", "quota": quota}]},
        "aliases": {"name": "short", "queue": "q"},
    }
    for plural, definition in definitions.items():
        cluster.http.post(f"/v1/{plural}", json=definition).raise_for_status()
    before = {plural: client.definitions(plural) for plural in definitions}
    kinds = ("flavor", "cohort", "queue", "alias")
    text = "---\n".join(cluster.klamm(kind, "list", "--yaml").stdout for kind in kinds)
    assert len(cluster.klamm_json("apply", "-", input=text)["results"]) == 5
    assert {plural: client.definitions(plural) for plural in definitions} == before


def test_a_command_with_filters_counts_asks_and_reaches_every_match(cluster, client):
    cluster.http.post("/v1/queues", json={"name": "idle"}).raise_for_status()
    job = {"command": "true", "queue": "idle", "parallelism": 0, "labels": {"study": "bulk"}}
    client.submit_all([job | {"user": "ada"}] * 2100 + [job | {"id": "bobs", "user": "bob"}])
    of_ada = ("--label=study=bulk", "--user=ada")
    refused = cluster.klamm("cancel", *of_ada, expect=2, **NO_INPUT).stderr
    assert "2100 jobs" in refused
    assert "--yes" in refused
    cluster.klamm("cancel", *of_ada, input="n\n", expect=1)
    assert cluster.klamm("cancel", *of_ada, input="y\n").stdout.count("cancelling") == 2100
    assert cluster.klamm_json("cancel", *of_ada, **NO_INPUT) == {"results": []}

    assert client.resume_all(queue="idle") == []
    assert ids(client.suspend_all(queue="idle")) == ["bobs"]
    cluster.klamm("update", "--in-queue=idle", "--queue=elsewhere", "--yes")
    assert client.summary("bobs").queue == "elsewhere"
    listed = cluster.klamm_json("list", "--label=study=bulk", "--limit=1")
    assert (len(listed["jobs"]), listed["total"]) == (1, 2101)
    assert len(client.delete_all(queue="idle")) == 2100
    assert ids(client.jobs(labels={"study": "bulk"})) == ["bobs"]


def test_filters_never_reach_further_than_was_meant(cluster, client):
    job = {"command": "true", "suspend": True, "user": "eve"}
    client.submit_all(job | {"id": queue, "queue": queue} for queue in ("ours", "theirs"))
    for query in ("", "?dry_run=false", "?user=eve&labels=a=b", "?user=eve&priority=1"):
        assert cluster.http.post(f"/v1/bulk/cancel{query}").status_code == 422
    assert cluster.http.post("/v1/bulk/cancel?user=").json() == {"results": []}
    with pytest.raises(BadInputError, match="empty list"):
        client.cancel_all(user="eve", queue=[])
    cluster.klamm("cancel", "ours", "--user=eve", expect=2)
    with with_token(cluster, "team", "--role=submit", "--queue=ours") as team:
        assert ids(team.cancel_all(user="eve")) == ["ours"]


def test_a_list_takes_several_values_a_node_and_times(cluster, client):
    labels = {"study": "list"}
    first = client.wait(client.submit(id="ran", command="true", labels=labels))
    client.submit(id="held", command="true", labels=labels, suspend=True, user="ada")
    client.submit(id="lost", command="true", labels=labels, queue="missing", user="bob")

    def listed(**filters):
        return ids(client.jobs(labels=labels, **filters))

    shown = cluster.klamm("list", "--label=study=list", "--state=succeeded", "--state=queued")
    assert [line.split()[0] for line in shown.stdout.splitlines()] == ["ID", "lost", "ran"]
    assert (first.finished_at in shown.stdout, shown.stderr) == (True, "2 jobs in total\n")
    assert listed(user=["ada", "bob"]) == listed(search=["hel", "los"]) == ["held", "lost"]
    assert listed(queue=["default", "missing"], since=timedelta(hours=1)) == ["held", "lost", "ran"]
    assert (
        listed(node=first.attempts[0].node) == listed(finished_since=timedelta(days=1)) == ["ran"]
    )
    assert listed(node="*") == listed(since=timedelta(hours=-1)) == []
    later = cluster.klamm_json("list", "--label=study=list", "--since", first.finished_at)
    assert [job["id"] for job in later["jobs"]] == ["lost", "held"]


def test_the_logs_of_many_indexes_are_prefixed_and_followed_into_retries(cluster, client):
    command = "echo out $KLAMM_ATTEMPT; printf err >&2; [ $KLAMM_INDEX$KLAMM_ATTEMPT != 11 ]"
    retry = {"backoff_limit": 1, "reschedule": {"delay": "1h"}}
    client.submit(id="talk", command=command, completions=3, **retry)
    arguments = [*KLAMM, "logs", "talk", "--all", "--follow", "--stdout"]
    with subprocess.Popen(
        arguments, env=cluster.env, stdout=subprocess.PIPE, text=True
    ) as follower:
        try:
            lines = [follower.stdout.readline() for _ in range(3)]
            wait_until(lambda: client.status("talk").follow_ups, "the follow-up")
            client.retry("talk")
            lines += follower.stdout.readlines()
            assert follower.wait(30) == 0
        finally:
            follower.kill()
    assert sorted(lines) == ["[0] out 1\n", "[1] out 1\n", "[1] out 2\n", "[2] out 1\n"]
    assert cluster.logs("talk", "--index=1-2", "--stderr") == "[1] err\n[2] err\n"
    assert client.logs("talk", index=1, stream="stdout") == "out 2\n"
    cluster.klamm("logs", "talk", "--index=7-9", expect=1)


def test_the_logs_of_more_indexes_than_one_request_holds_come_in_order(client):
    job = client.submit(command="echo $KLAMM_INDEX", completions=260, resources={"cpu": "100m"})
    followed = {page.index: page.text for page in client.log_pages(job, follow=True) if page.text}
    assert followed == {index: f"{index}\n" for index in range(260)}
    assert [(page.index, page.text) for page in client.log_pages(job)] == sorted(followed.items())
