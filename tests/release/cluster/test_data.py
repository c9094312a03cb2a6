"""The release fills a cluster. The working tree opens it whole, and finishes the work."""

import json
from collections import Counter
from datetime import datetime

import pytest
import redis

from klamm.local.names import SERVICES
from tests.release.cluster.instances import all_ready, assert_no_faults, stop_all
from tests.release.comparing import assert_kept, differences
from tests.support.command import write_json
from tests.support.waiting import is_running, lines_of, wait_until

DEFINITIONS = [
    {"type": "flavor", "name": "main", "node_labels": {"kind": "main"}},
    {"type": "cohort", "name": "lab", "parent": "site"},
    {
        "type": "queue",
        "name": "narrow",
        "cohort": "lab",
        "flavors": [{"name": "main", "quota": {"cpu": {"nominal": 1}}}],
        "preemption": {"within_queue": "lower_priority"},
    },
    {"type": "queue", "name": "billed", "weight": 2},
    {"type": "alias", "name": "short", "queue": "narrow"},
]
STATES_AT_UPGRADE = {
    "running": ("running", ""),
    "succeeded": ("succeeded", "CompletionsReached"),
    "failed": ("failed", "FailedIndexes"),
    "cancelled": ("cancelled", "Cancelled"),
    "queued": ("queued", "WaitingForQuota"),
    "backing-off": ("queued", "BackingOff"),
    "dependent": ("queued", "WaitingForDependency"),
    "suspended": ("suspended", "Suspended"),
    "cordoned-out": ("queued", "NoNodeFits"),
}
WITH_LOGS = ("running", "succeeded", "failed", "backing-off")


def jobs_in(folder):
    def script(rest="true"):
        mark = f'echo "$KLAMM_JOB_ID $KLAMM_INDEX $KLAMM_ATTEMPT" >> {folder}/marks'
        return f'{mark}; echo "this is $KLAMM_JOB_ID"; {rest}'

    gated = f"echo $$ > {folder}/pid; until [ -e {folder}/gate ]; do sleep 0.1; done; echo done"
    jobs = {
        "running": {"queue": "short", "command": script(gated)},
        "succeeded": {"queue": "billed", "completions": 2, "command": script("sleep 0.3")},
        "failed": {"command": script("exit 3"), "labels": {"team": "vision"}},
        "cancelled": {"suspend": True},
        "queued": {"queue": "narrow", "priority": -1},
        "backing-off": {
            "command": script('[ "$KLAMM_ATTEMPT" = 2 ]'),
            "reschedule": {"delay": "1h", "attempts": 1},
        },
        "dependent": {"depends_on": ["succeeded", "running"]},
        "suspended": {"suspend": True},
        "cordoned-out": {"node_selector": {"kind": "spare"}},
    }
    return [{"id": job_id, "command": script(), **job} for job_id, job in jobs.items()]


def fill(deployment, release):
    """Returns the secrets of the tokens, by name."""

    def old(*arguments):
        return deployment.klamm_json(*arguments, program=release.program)

    folder, (running, *others) = deployment.folder, jobs_in(deployment.folder)
    old("apply", write_json(folder / "definitions.json", DEFINITIONS))
    old("node", "cordon", "spare")
    old("submit", write_json(folder / "running.json", running))
    deployment.outsider.expect("attempt_started", job_id="running")
    old("submit", write_json(folder / "others.json", others))
    old("cancel", "cancelled")
    tokens = [
        old("token", "create", "reader", "--role", "read"),
        old("token", "create", "team", "--role", "submit", "--queue", "narrow"),
    ]
    return {token["name"]: token["token"] for token in tokens}


def shown(deployment, secrets):
    """All that the gateway says of the cluster. Usage is of a queue whose jobs have ended."""
    paths = ["jobs", "queues", "cohorts", "flavors", "aliases", "nodes", "usage?queue=billed"]
    paths += [f"jobs/{job_id}" for job_id in STATES_AT_UPGRADE]
    paths += [f"jobs/{job_id}/logs" for job_id in WITH_LOGS]
    answers = {path: deployment.http.get(f"/v1/{path}").json() for path in paths}
    for name, secret in secrets.items():
        headers = {"Authorization": f"Bearer {secret}"}
        answers[f"token {name}"] = deployment.http.get("/v1/token", headers=headers).json()
    return answers


def wait_until_settled(deployment):
    """Summaries follow the jobs by a second or so, and usage by several."""

    def get(path, key):
        return deployment.http.get(f"/v1/{path}").json().get(key)

    def states():
        return {job["id"]: (job["state"], job["reason"]) for job in get("jobs", "jobs") or ()}

    def use_of_queues():
        statuses = {queue["name"]: queue["status"] for queue in get("queues", "queues")}
        return {
            name: (status["admitted_jobs"], status["waiting_jobs"], len(status["shares"]))
            for name, status in statuses.items()
        }

    def billed_s():
        days = get("usage?queue=billed", "usage")
        return sum(3600 * day["resource_hours"]["cpu"] for day in days)

    wait_until(lambda: states() == STATES_AT_UPGRADE, "a job in each state")
    in_use = {"billed": (0, 0, 0), "default": (0, 0, 0), "narrow": (1, 1, 1)}
    wait_until(lambda: use_of_queues() == in_use, "the use of the queues")
    wait_until(lambda: [node["attempts"] for node in get("nodes", "nodes")] == [1, 0], "the load")
    held_s = seconds_held(deployment, "succeeded")
    wait_until(lambda: billed_s() == pytest.approx(held_s, abs=0.001), f"{held_s} s of usage")
    for job_id in WITH_LOGS:
        line = f"this is {job_id}\n"
        wait_until(lambda j=job_id, text=line: get(f"jobs/{j}/logs", "text") == text, "the logs")


def seconds_held(deployment, job_id):
    """An attempt is charged from its lease to its end."""
    leased_at = {}
    for key, value in deployment.outsider.read("placements"):
        if value and b"leased_at_ms" in value:
            uid, index, *_ = key.decode().split("/")
            leased_at[uid, int(index)] = json.loads(value)["leased_at_ms"] / 1000
    ends = deployment.outsider.expect("attempt_ended", 2, job_id=job_id)
    return sum(
        datetime.fromisoformat(end["ended_at"]).timestamp() - leased_at[end["uid"], end["index"]]
        for end in ends
    )


def test_a_cluster_of_the_release_opens_whole_and_its_work_is_finished(deployment, release):
    outsider, folder = deployment.outsider, deployment.folder

    def start(**options):
        services = [
            deployment.spawn(name, instance=name, **options)
            for name in SERVICES
            if name != "executor"
        ]
        executors = [
            deployment.spawn("executor", node_name=name, node_labels=f"kind={name}", **options)
            for name in ("main", "spare")
        ]
        return all_ready(services), all_ready(executors)

    services, executors = start(program=release.program)
    secrets = fill(deployment, release)
    wait_until_settled(deployment)
    before = shown(deployment, secrets)
    tokens = deployment.klamm_json("token", "list", program=release.program)
    assert [node["state"] for node in before["nodes"]["nodes"]] == ["ready", "cordoned"]
    assert len(before["jobs/backing-off"]["follow_ups"]) == 1
    assert before["token team"]["queues"] == ["narrow"]

    # An executor that is killed, and not asked to stop, leaves its attempts to the next.
    for executor in executors:
        executor.kill()
    stop_all(services)
    start()

    def is_shown_as_before():
        return not any(differences(before, shown(deployment, secrets)))

    # First from the view that the release left in Redis, and then from Kafka alone.
    assert_kept(before, shown(deployment, secrets))
    with redis.from_url(deployment.servers.redis) as view:
        view.flushall()
    try:
        wait_until(is_shown_as_before, "the view to be rebuilt", timeout_s=60)
    finally:
        assert_kept(before, shown(deployment, secrets))
    assert_kept(tokens, deployment.klamm_json("token", "list"))
    assert is_running(int((folder / "pid").read_text()))

    again = deployment.klamm_json("submit", write_json(folder / "all.json", jobs_in(folder)))
    answers = [(result["type"], result["spec_differs"]) for result in again["results"]]
    assert answers == [("duplicate", False)] * len(STATES_AT_UPGRADE)

    (folder / "gate").touch()
    deployment.klamm("retry", "backing-off")
    deployment.klamm("resume", "suspended")
    deployment.klamm("node", "uncordon", "spare")
    deployment.klamm("rerun", "succeeded", "--id", "again")
    ends = outsider.expect("finished", len(STATES_AT_UPGRADE) + 1)

    outcomes = dict.fromkeys([*STATES_AT_UPGRADE, "again"], "succeeded")
    outcomes |= {"failed": "failed", "cancelled": "cancelled"}
    assert Counter((end["job_id"], end["state"]) for end in ends) == Counter(outcomes.items())
    first_attempts = [f"{job_id} 0 1" for job_id in outcomes if job_id != "cancelled"]
    others = ["succeeded 1 1", "again 1 1", "backing-off 0 2"]
    assert sorted(lines_of(folder / "marks")) == sorted(first_attempts + others)
    wait_until(lambda: deployment.logs("running") == "this is running\ndone\n", "the whole log")
    assert_no_faults(deployment)
