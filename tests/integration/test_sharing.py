"""Quota, preemption, gangs and GPUs, on Kafka and with real processes."""

import json
from pathlib import Path

from tests.support.waiting import lines_of, wait_until

SETTINGS = {"node_resources": "cpu=16,memory=64Gi,gpu=2", "node_address": "127.0.0.1"}
EXAMPLES = Path(__file__).parents[2] / "examples"


def send(cluster, verb, *items, expect=0):
    return cluster.klamm(*verb.split(), "-", input=json.dumps(items), expect=expect)


def status_of(cluster, queue):
    found = cluster.http.get("/v1/queues").json()["queues"]
    return next(each["status"] for each in found if each["name"] == queue)


def test_an_owner_reclaims_what_was_borrowed_across_a_crash_of_admission(cluster):
    quota = {"cohort": "lab", "quota": {"cpu": {"nominal": 2}}}
    reclaim = {"preemption": {"reclaim_within_cohort": "any"}}
    send(cluster, "apply", {"name": "owner", **quota, **reclaim}, {"name": "guest", **quota})
    gate = cluster.folder / "gate"
    waiting = {"command": 'until [ -e "$GATE" ]; do sleep 0.05; done', "env": {"GATE": str(gate)}}
    send(cluster, "submit", {"id": "wide", "queue": "guest", "completions": 4, **waiting})
    cluster.outsider.expect("attempt_started", 4, job_id="wide")
    wait_until(
        lambda: [s["share"] for s in status_of(cluster, "guest")["shares"]] == [0.25], "a share"
    )
    wait_until(lambda: status_of(cluster, "guest")["admitted_jobs"], "its use")
    wait_until(lambda: status_of(cluster, "guest")["running_jobs"], "its job to be counted")
    row = next(r for r in cluster.klamm("queue", "list").stdout.splitlines() if "guest" in r)
    assert row.split()[:11] == ["guest", "lab", "1", "0", "1", "cpu", "2", "4", "2", "1", "25%"]

    cluster["admission"].kill()
    send(cluster, "submit", {"id": "mine", "queue": "owner", "resources": {"cpu": 2}, **waiting})
    cluster["admission"].start()
    cluster.outsider.expect("attempt_started", 1, job_id="mine")
    page = cluster.klamm("explain", "wide").stdout
    assert "it has 2 of 4 slots" in page
    assert "cpu is short by 1" in page
    assert "because job mine of queue owner reclaimed quota" in page
    assert "cannot be deleted" in cluster.klamm("queue", "delete", "guest", expect=1).stderr

    gate.touch()
    wide, _ = cluster.klamm_json("wait", "wide", "mine")["jobs"]
    states = [attempt["state"] for attempt in wide["attempts"]]
    assert (states.count("preempted"), wide["succeeded"], wide["failed"]) == (2, 4, 0)
    wait_until(lambda: not status_of(cluster, "guest")["admitted_jobs"], "its release")
    assert cluster.klamm("queue", "delete", "guest").stdout == "queue guest deleted\n"
    assert "guest" not in cluster.klamm("queue", "list").stdout
    assert "there is no job nobody" in cluster.klamm("explain", "nobody", expect=1).stderr


def test_a_job_runs_through_kueues_manifests(cluster):
    cluster.klamm("apply", EXAMPLES / "kueue.yaml")
    send(cluster, "submit --wait", {"id": "aliased", "queue": "user-queue", "command": "true"})
    (admitted,) = cluster.outsider.expect("admitted", 1, job_id="aliased")
    assert (admitted["queue"], admitted["flavors"]) == ("vision", ["default-flavor"])
    assert cluster.klamm("alias", "list").stdout.split()[2:] == ["user-queue", "vision"]
    assert "default-flavor" in cluster.klamm("flavor", "list").stdout


def test_attempts_see_only_their_own_gpus(cluster):
    marks = cluster.folder / "gpus"
    script = 'echo "$KLAMM_JOB_ID=$CUDA_VISIBLE_DEVICES" >> "$MARKS"; '
    script += 'until [ "$(wc -l < "$MARKS")" = 4 ]; do sleep 0.05; done'
    common = {"command": script, "env": {"MARKS": str(marks)}}
    send(
        cluster,
        "submit --wait",
        {"id": "half", "resources": {"gpu": 0.5}, "completions": 2, **common},
        {"id": "whole", "resources": {"gpu": 1}, **common},
        {"id": "none", **common},
    )
    assert sorted(lines_of(marks)) in [
        [f"half={shared}", f"half={shared}", "none=", f"whole={1 - shared}"] for shared in (0, 1)
    ]


def test_the_members_of_a_gang_meet_at_the_leaders_address_across_nodes(deployment):
    deployment.start("deduper", "rescheduler", "admission", "scheduler", "projector", "gateway")
    for address in ("127.0.0.2", "127.0.0.3"):
        deployment.spawn("executor", node_resources="cpu=200m", node_address=address)
    (job,) = deployment.klamm_json("submit", "--wait", EXAMPLES / "gang.yaml")["jobs"]
    assert len({attempt["node"] for attempt in job["attempts"]}) == 2
    output = deployment.klamm("logs", "gang", "--index", "3", "--follow").stdout
    assert output == "member 3 of 4: the sum is 14\n"
