"""Several teams on one cluster: private queues, tokens that are bound to users, and budgets."""

import httpx
import pytest

from tests.support.deployment import Deployment
from tests.support.waiting import wait_until

SECRET = "s3cr3t"
"""It is in all that a private job has: its id, user, labels, command, output and result."""
NOT_OF_JOBS = {"/v1/aliases", "/v1/cohorts", "/v1/flavors", "/v1/queues", "/v1/nodes"}
NOT_OF_JOBS |= {"/v1/queues/{name}/history", "/v1/doctor", "/v1/token"}
NOT_OF_JOBS |= {"/v1/priority_classes", "/v1/topologies", "/v1/queue-histories", "/v1/job-count"}
"""The routes that show no job even to an admin. Any other must prove that it hides them."""
QUERIES = {
    "/v1/events": [{"since": "2020-01-01T00:00:00Z", "follow": False}],
    "/v1/usage": [{"by_user": True}, {"by_user": True, "queue": "closed"}],
    "/v1/jobs": [{}, {"search": "3"}, {"queue": "closed"}, {"label": f"project={SECRET}"}],
}


@pytest.fixture(scope="module")
def cluster(servers, tmp_path_factory):
    folder = tmp_path_factory.mktemp("teams")
    with Deployment(servers, folder, keyring_file=folder / "keyring") as made:
        made.start()
        queues = [{"name": "closed", "private": True}, {"name": "open"}]
        for queue in queues:
            made.http.post("/v1/queues", json=queue).raise_for_status()
        yield made


@pytest.fixture(scope="module")
def tokens(cluster):
    options = {
        "ada": "--role=submit --queue=open --user=ada",
        "bob": "--role=submit --queue=open --user=bob",
        "reader": "--role=read",
        "member": "--role=submit --queue=closed",
        "auditor": "--role=read --queue=closed",
    }
    clients = {}
    for name, flags in options.items():
        secret = cluster.klamm("token", "create", name, *flags.split()).stdout.strip()
        headers = {"Authorization": f"Bearer {secret}"}
        clients[name] = httpx.Client(
            base_url=cluster.http.base_url, headers=headers, trust_env=False
        )
    yield clients
    for client in clients.values():
        client.close()


@pytest.fixture(scope="module")
def private_job(cluster, tokens):
    """Its first index has succeeded, and its second runs."""
    http, name = tokens["member"], f"job-{SECRET}"
    command = f'echo {SECRET} | tee "$KLAMM_RESULT_FILE"; [ $KLAMM_INDEX = 0 ] || sleep 600'
    job = {"queue": "closed", "user": SECRET, "labels": {"project": SECRET}, "command": command}
    http.post("/v1/jobs", json=job | {"id": name, "completions": 2}).raise_for_status()
    http.post(
        "/v1/schedules", json={"name": name, "cron": "@yearly", "job": job}
    ).raise_for_status()
    cluster.outsider.submit(job | {"id": f"bad-{SECRET}", "completions": -1})
    for path in (
        "/v1/top",
        "/v1/usage?by_user=true",
        f"/v1/jobs/{name}/results",
        "/v1/dead-letters",
    ):
        wait_until(lambda path=path: SECRET in cluster.http.get(path).text.replace(name, ""), path)
    return name


def operations(cluster, job_id):
    for path, methods in cluster.http.get("/openapi.json").json()["paths"].items():
        verb = "drain" if "nodes" in path else "resume"
        url = path.format(job_id=job_id, pipeline_id=job_id, name=job_id, node="n", verb=verb)
        yield from ((method, path, url) for method in methods)


@pytest.mark.parametrize("outsider", ["ada", "reader"])
def test_no_route_shows_a_private_job_to_another_token(cluster, tokens, private_job, outsider):
    http = tokens[outsider]
    for method, path, url in operations(cluster, private_job):
        for query in QUERIES.get(path, [{}]):
            body = None if method in ("get", "delete") else {"priority": 1}
            answer = http.request(method, url, params=query, json=body)
            if private_job not in url:
                assert SECRET not in answer.text, path
            else:
                # It is told just what it would be of a job that there is not.
                ghost = http.request(method, url.replace(private_job, "ghost"), json=body)
                told = answer.status_code, answer.text.replace(private_job, "ghost")
                assert told == (ghost.status_code, ghost.text), path
            if method == "get" and path not in NOT_OF_JOBS:
                shown = cluster.http.get(url, params=query)
                assert shown.status_code == 200, path
                assert SECRET in shown.text or path.endswith("/indexes"), path


@pytest.mark.parametrize("insider", ["member", "auditor"])
def test_the_tokens_of_the_queue_see_it_all(cluster, tokens, private_job, insider):
    for method, path, url in operations(cluster, private_job):
        if method == "get" and path not in {*NOT_OF_JOBS, "/v1/dead-letters"}:
            answer = tokens[insider].get(url, params=QUERIES.get(path, [{}])[0])
            assert answer.status_code == 200, path
            assert SECRET in answer.text or path.endswith("/indexes"), path


def test_private_jobs_are_not_counted_for_another_token(tokens, private_job):
    counts = (tokens[name].get("/v1/job-count?queue=closed").json() for name in ("member", "ada"))
    assert [found["count"] for found in counts] == [1, 0]


def test_commands_tell_only_that_the_id_is_taken(tokens, private_job):
    ada, job = tokens["ada"], {"queue": "open", "command": "true"}
    taken = ada.post("/v1/jobs", json=job | {"id": private_job})
    assert taken.status_code == 409
    told = {name: value for name, value in taken.json().items() if value}
    assert told.keys() == {"type", "job_id", "spec_differs", "message"}
    assert ada.post("/v1/commands", json={"type": "explain", "id": private_job}).status_code == 404
    assert ada.post("/v1/jobs", json=job | {"depends_on": [private_job]}).status_code == 403
    assert ada.get("/v1/jobs").json()["total"] is None


def test_a_pipeline_leaves_out_its_private_stages(cluster, tokens):
    stages = [
        {"id": "first", "queue": "open", "command": "true"},
        {"id": f"second-{SECRET}", "queue": "closed", "command": "true", "depends_on": ["first"]},
    ]
    cluster.http.post("/v1/pipelines", json={"id": "mixed", "jobs": stages}).raise_for_status()
    for name in ("mixed", "mixed.first"):
        shown = tokens["ada"].get(f"/v1/pipelines/{name}").json()
        assert [stage["name"] for stage in shown["stages"]] == ["first"]


def test_an_open_stream_stops_showing_a_queue_that_becomes_private(cluster, tokens):
    def submit(job_id, queue):
        job = {"id": job_id, "queue": queue, "command": "true", "completions": 0}
        cluster.http.post("/v1/jobs", json=job).raise_for_status()

    with tokens["reader"].stream(
        "GET", "/v1/events", params={"job": "later"}, timeout=60
    ) as stream:
        lines = stream.iter_lines()
        next(lines)
        cluster.http.post("/v1/queues", json={"name": "shy", "private": True}).raise_for_status()
        submit("later", "shy")
        cluster.http.delete("/v1/jobs/later").raise_for_status()
        submit("later", "open")
        assert '"queue":"open"' in next(line for line in lines if '"job_id"' in line)


def test_a_bound_token_sets_the_user_and_controls_no_other_job(cluster, tokens):
    ada, bob = tokens["ada"], tokens["bob"]
    job = {"queue": "open", "command": "true", "env": {"KEY": "x"}, "user": "bob"}
    ada.post("/v1/jobs", json=job | {"id": "held", "suspend": True}, headers={"klamm-user": "bob"})
    ada.post("/v1/jobs", json=job | {"id": "done"})
    ada.post("/v1/schedules", json={"name": "hers", "cron": "@yearly", "job": job})
    (run,) = ada.post("/v1/schedules/hers/trigger").json()["job_ids"]
    assert {ada.get(f"/v1/jobs/{name}").json()["user"] for name in ("held", run)} == {"ada"}
    cluster.klamm("wait", "done")
    refused = [
        bob.post("/v1/jobs/held/cancel"),
        bob.patch("/v1/jobs/held", json={"priority": 1}),
        bob.post("/v1/jobs/done/rerun"),
        bob.post("/v1/bulk/cancel", params={"user": "ada"}),
        bob.delete("/v1/schedules/hers"),
    ]
    assert [(a.status_code, "is for bob alone" in a.text) for a in refused] == [(403, True)] * 5
    assert bob.post("/v1/bulk/cancel", params={"queue": "open"}).json()["results"] == []
    assert bob.get("/v1/jobs/held/spec").json()["env"] == {"KEY": None}
    assert ada.post("/v1/jobs/held/cancel").json()["type"] == "cancelling"

    def users():
        found = cluster.klamm_json("usage", "--by", "user", "--queue", "open", "--user", "ada")
        return [usage["user"] for usage in found["usage"]]

    assert set(wait_until(users, "ada's usage")) == {"ada"}


def test_a_budget_holds_without_redis_and_through_kills(deployment):
    cluster = deployment.start("deduper", "rescheduler", "admission", "scheduler", "executor")
    outsider = cluster.outsider
    budget = {"hours": {"cpu": "2m"}, "per": "month"}
    outsider.send({"type": "apply_queue", "queue": {"name": "default", "budget": budget}})
    outsider.expect("queue_applied", 1)
    outsider.submit({"id": "first", "command": "sleep 1", "resources": {"cpu": 8}})
    outsider.expect("finished", 1)
    for name in ("admission", "scheduler"):
        cluster[name].kill()
        cluster[name].start()
    outsider.submit({"id": "second", "command": "true"})

    cluster.start("projector", "gateway")
    wait_until(lambda: "BudgetSpent" in cluster.http.get("/v1/jobs/second").text, "the reason")
    assert "budget has 0 of 0.00200 cpu-hours left" in cluster.klamm("explain", "second").stdout
    wait_until(lambda: "has 0 of" in cluster.klamm("queue", "list").stdout, "the list")
    assert [s.value for s in cluster["gateway"].samples("klamm_budget_left_hours")] == [0]
    cluster.http.post("/v1/queues", json={"name": "default"}).raise_for_status()
    cluster.klamm("wait", "second")
