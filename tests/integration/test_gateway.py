"""The HTTP API, and the CLI on top of it."""

import json
import subprocess

import httpx
import pytest
from jsonschema import Draft202012Validator

from tests.support.command import KLAMM
from tests.support.deployment import DECIDERS
from tests.support.waiting import wait_until


def submit(cluster, job, *options, expect=0):
    return cluster.klamm("submit", *options, "-", input=json.dumps(job), expect=expect)


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer wrong"}])
def test_nothing_but_health_answers_without_the_token(cluster, headers):
    with httpx.Client(base_url=cluster.http.base_url, headers=headers, trust_env=False) as http:
        for path in cluster.http.get("/openapi.json").json()["paths"]:
            assert {http.get(path).status_code, http.post(path, json={}).status_code} == {401}
        for path in ("/", "/openapi.json"):
            assert http.get(path, headers={"Accept": "text/html"}).status_code == 401
        assert http.get("/healthz").status_code == 200


def test_a_submit_is_answered_with_its_result_and_can_be_read_at_once(cluster):
    job = {"id": "http", "command": "true"}
    answers = [cluster.http.post("/v1/jobs", json=j) for j in (job, job, job | {"priority": 1})]
    assert [(a.status_code, a.json()["type"]) for a in answers] == [
        (201, "accepted"),
        (200, "duplicate"),
        (409, "duplicate"),
    ]
    assert cluster.http.get("/v1/jobs/http").json()["uid"] == answers[0].json()["uid"]
    assert cluster.http.delete("/v1/jobs/http").status_code == 200
    assert cluster.http.get("/v1/jobs/http").status_code == 404


@pytest.mark.parametrize(
    ("body", "detail"),
    [
        ("{", "the body is not JSON"),
        ('[{"id": "half", "command": "true"}, {"comand": "x"}]', "entry 1: job.comand: unknown"),
        (json.dumps({"command": "x" * 300_000}), "is too large"),
    ],
    ids=["broken", "half", "large"],
)
def test_a_bad_body_is_refused_whole_with_its_cause(cluster, body, detail):
    answer = cluster.http.post("/v1/jobs", content=body)
    assert (answer.status_code, detail in answer.json()["detail"]) == (422, True)
    assert "half" not in cluster.outsider.state("job-existence")


def test_requests_and_answers_fit_the_openapi_document(cluster):
    document = cluster.http.get("/openapi.json").json()

    def check(content, value):
        schema = content["content"]["application/json"]["schema"]
        Draft202012Validator(schema | {"components": document["components"]}).validate(value)

    def ask(method, path, body=None):
        operation, name = document["paths"][path][method], "described"
        url = path.format(job_id=name, name=name, pipeline_id=name)
        answer = cluster.http.request(method, url, json=body)
        if body:
            check(operation["requestBody"], body)
        check(operation["responses"][str(answer.status_code)], answer.json())
        return answer.status_code

    for plural in ("cohorts", "flavors", "queues"):
        assert ask("post", f"/v1/{plural}", {"name": "described"}) == 200
    assert ask("post", "/v1/aliases", {"name": "other", "queue": "described"}) == 200
    job = {"id": "described", "queue": "other", "command": "echo hi", "parallelism": 0}
    assert ask("post", "/v1/jobs", job) == 201
    assert ask("patch", "/v1/jobs/{job_id}", {"parallelism": 1}) == 200
    assert ask("post", "/v1/commands", [{"type": "submit", "job": job}]) == 200
    schedule = {"name": "described", "cron": "0 0 1 1 *", "job": {"command": "true"}}
    assert ask("post", "/v1/schedules", schedule) == 200
    cluster.klamm("wait", "described")
    for path, operations in document["paths"].items():
        if "get" in operations and path != "/v1/events":
            assert (path, ask("get", path)) == (path, 200)
    assert ask("delete", "/v1/cohorts/{name}") == 200
    assert ask("delete", "/v1/schedules/{name}") == 200


def test_a_dry_run_checks_and_sends_nothing(cluster):
    answer = cluster.http.post("/v1/jobs?dry_run=true", json={"id": "dry", "command": "true"})
    assert answer.json()["type"] == "valid"
    assert cluster.http.post("/v1/jobs?dry_run=true", json={"id": "dry"}).status_code == 422
    assert "dry" not in cluster.outsider.state("job-existence")


def test_lists_and_attempts_come_in_pages(cluster):
    jobs = [{"id": f"page-{n}", "command": "true", "queue": "paged"} for n in range(7)]
    cluster.http.post("/v1/jobs", json=jobs).raise_for_status()
    seen, query = [], {"queue": "paged", "limit": 3}
    while True:
        page = cluster.http.get("/v1/jobs", params=query).json()
        seen += [job["id"] for job in page["jobs"]]
        if page["next"] is None:
            break
        query["before"] = page["next"]
    assert sorted(seen) == [job["id"] for job in jobs]

    submit(cluster, {"id": "wide", "command": "true", "completions": 5}, "--wait")
    first = cluster.http.get("/v1/jobs/wide?attempts=3").json()
    rest = cluster.http.get(f"/v1/jobs/wide?attempts_from={first['next_attempts']}").json()
    assert [a["index"] for a in first["attempts"] + rest["attempts"]] == [0, 1, 2, 3, 4]


def test_submit_exits_with_the_outcome_and_a_duplicate_is_fine_unless_it_differs(cluster):
    job = {"id": "née.007", "command": "exit 3"}
    assert "exit code 3" in submit(cluster, job, "--wait", expect=1).stdout
    assert submit(cluster, job).stdout == "née.007 duplicate\n"
    assert "different spec" in submit(cluster, job | {"command": "true"}, expect=2).stderr
    cluster.klamm("delete", job["id"])
    (status,) = json.loads(submit(cluster, job | {"command": "true"}, "--wait", "--json").stdout)[
        "jobs"
    ]
    assert [attempt["state"] for attempt in status["attempts"]] == ["succeeded"]


def test_waiting_works_for_a_job_that_is_deleted_as_it_finishes(cluster):
    jobs = [{"command": "sleep 0.5"}, {"command": "true", "ttl_after_finished": 0}]
    statuses = json.loads(submit(cluster, jobs, "--wait", "--json").stdout)["jobs"]
    assert [(s["completed_indexes"], len(s["attempts"])) for s in statuses] == [("0", 1)] * 2
    cluster.klamm("status", statuses[1]["id"], expect=1)


def test_a_callers_request_id_is_echoed(cluster):
    command = {"type": "cancel", "id": "ghost", "request_id": "mine"}
    assert cluster.http.post("/v1/commands", json=command).json()["request_id"] == "mine"


def test_a_job_waits_for_quota_says_so_and_runs_once_it_is_applied(cluster):
    def apply(cpus):
        cluster.klamm("apply", "-", input=f"name: tight\nquota: {{cpu: {{nominal: {cpus}}}}}")

    apply(1)
    submit(cluster, {"id": "large", "queue": "tight", "command": "true", "resources": {"cpu": 2}})
    wait_until(lambda: "cpu 2 of a quota of 1" in cluster.klamm("status", "large").stdout, "why")
    apply(2)
    assert cluster.klamm("wait", "large").stdout == "large succeeded\n"
    listed = {queue["name"]: queue for queue in cluster.klamm_json("queue", "list")["queues"]}
    assert listed["tight"]["quota"]["cpu"]["nominal"] == "2"
    assert "cpu=16" in cluster.klamm("node", "list").stdout


def test_commands_for_an_unknown_job_say_so(cluster):
    for verb in ("status", "cancel", "delete", "logs", "wait"):
        assert "there is no job ghost" in cluster.klamm(verb, "ghost", expect=1).stderr


def test_a_job_inherits_nothing_of_a_service_and_gets_a_scratch_folder(cluster):
    script = "env; tr '\\0' '\\n' < /proc/$PPID/environ; ls -A; touch litter"
    submit(
        cluster, {"id": "nosy", "command": script, "env": {"MINE": 1}, "working_dir": "."}, "--wait"
    )
    seen = dict(line.split("=", 1) for line in cluster.klamm("logs", "nosy").stdout.splitlines())
    assert {name for name in seen if name.startswith("KLAMM_")} == {
        "KLAMM_JOB_ID",
        "KLAMM_UID",
        "KLAMM_INDEX",
        "KLAMM_ATTEMPT",
        "KLAMM_NODE",
        "KLAMM_RESULT_FILE",
        "KLAMM_PROGRESS_FILE",
    }
    assert (seen["MINE"], seen["HOME"], "PYTEST_VERSION" in seen) == ("1", seen["PWD"], False)
    wait_until(lambda: not list(cluster.folder.glob("executors/*/scratch/*")), "the folder to go")


def test_each_service_logs_json_with_the_jobs_id(cluster):
    submit(cluster, {"id": "traced", "command": "true"}, "--wait")

    def mentions(name):
        lines = [json.loads(line) for line in cluster[name].log.read_text().splitlines()]
        return [line["service"] for line in lines if line.get("job_id") == "traced"]

    for name in ("gateway", *DECIDERS, "executor"):
        assert set(wait_until(lambda name=name: mentions(name), f"{name}'s log")) == {name}


def test_logs_can_be_followed_from_before_the_attempt_starts_until_it_ends(cluster):
    gate = cluster.folder / "gate"
    script = f"echo one; until [ -e {gate} ]; do sleep 0.02; done; echo two >&2"
    submit(cluster, {"id": "talk", "command": script, "parallelism": 0})
    command = [*KLAMM, "logs", "talk", "-f"]
    with subprocess.Popen(command, env=cluster.env, stdout=subprocess.PIPE) as logs:
        cluster.klamm("update", "talk", "--parallelism", 1)
        assert logs.stdout.readline() == b"one\n"
        gate.touch()
        assert (logs.stdout.read(), logs.wait(30)) == (b"two\n", 0)


def test_the_log_of_a_job_that_prints_a_gigabyte_keeps_its_start_and_its_end(cluster):
    script = "echo first; yes | head -c 1000000000; echo last"
    submit(cluster, {"id": "flood", "command": script}, "--wait")
    text = cluster.klamm("logs", "flood").stdout
    assert (text[:6], text[-5:], "bytes omitted" in text) == ("first\n", "last\n", True)
    assert len(text) < 2_000_000


def test_a_rerun_of_the_failed_indexes_keeps_their_numbers_and_their_values(cluster):
    fixed = cluster.folder / "fixed"
    script = f"echo $SIZE; [ $SIZE = 1 ] || [ $SIZE = 3 ] || [ -e {fixed} ]"
    job = {"id": "sweep", "command": script, "matrix": {"SIZE": [1, 2, 3, 4]}}
    submit(cluster, job, "--wait", expect=1)
    fixed.touch()
    (again,) = cluster.klamm_json("rerun", "sweep", "--failed", "--wait")["jobs"]
    assert (again["completed_indexes"], len(again["attempts"])) == ("1,3", 2)
    assert cluster.klamm("logs", again["id"], "--index", 3).stdout == "4\n"
    assert "has succeeded" in cluster.klamm("rerun", again["id"], "--failed", expect=2).stderr
    (whole,) = cluster.klamm_json("rerun", "sweep", "--id", "sweep-2", "--wait")["jobs"]
    assert (whole["id"], whole["completed_indexes"]) == ("sweep-2", "0-3")


def test_the_status_of_a_sweep_shows_the_indexes_that_failed(cluster):
    job = {"id": "long", "command": "[ $KLAMM_INDEX != 77 ]", "completions": 80}
    submit(cluster, job, "--wait", expect=1)
    page = cluster.klamm("status", "long").stdout
    rows = [line.split() for line in page.splitlines() if line[:1].isdigit()]
    assert [(row[0], row[3]) for row in rows] == [("77", "failed")]
    assert "klamm logs long --index 77" in page


def test_dependencies_and_cycles_across_partitions(cluster):
    def job(name, *parents):
        return {"id": f"dep-{name}", "command": "true", "depends_on": [f"dep-{p}" for p in parents]}

    jobs = [
        job("c", "a", "b"),
        job("b", "a"),
        job("a"),
        job("x", "y"),
        job("y", "z"),
        job("z", "x"),
    ]
    c, b, a, *cycle = json.loads(submit(cluster, jobs, "--wait", "--json", expect=1).stdout)["jobs"]
    assert a["finished_at"] <= b["attempts"][0]["started_at"] <= c["attempts"][0]["started_at"]
    assert [status["reason"] for status in cycle] == ["DependencyCycle"] * 3


def test_a_manifest_is_submitted_suspended_waited_for_and_resumed(cluster):
    container = {"name": "main", "image": "busybox", "command": ["true"]}
    template = {"spec": {"restartPolicy": "Never", "containers": [container]}}
    manifest = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"generateName": "made-"}}
    answer = cluster.http.post(
        "/v1/jobs", json=manifest | {"spec": {"template": template, "suspend": True}}
    )
    job_id = answer.json()["job_id"]
    assert job_id.startswith("made-")
    assert "to be resumed" in cluster.klamm("wait", job_id, "--timeout", 0, expect=124).stderr
    cluster.klamm("resume", job_id)
    wait_until(lambda: "runs containers" in cluster.klamm("status", job_id).stdout, "the reason")
