"""Tokens, their roles and their limits."""

import httpx
import pytest

from klamm import Client
from tests.support.deployment import Deployment
from tests.support.waiting import wait_until

NEEDS_BODY = {
    "/v1/jobs": {"command": "true"},
    "/v1/commands": {"type": "cancel", "id": "a"},
    "/v1/pipelines": {"id": "run", "jobs": [{"id": "a", "command": "true"}]},
    "/v1/schedules": {"name": "x", "cron": "@daily", "job": {"command": "true"}},
}


@pytest.fixture(scope="module")
def cluster(servers, tmp_path_factory):
    folder = tmp_path_factory.mktemp("roles")
    with Deployment(servers, folder, keyring_file=folder / "keyring", max_body="64Ki") as made:
        made.start("deduper", "rescheduler", "admission", "projector", "gateway")
        yield made


@pytest.fixture
def token(cluster, request):
    """Makes a token, and returns an HTTP client that sends it."""

    def make(*options):
        name = request.node.name[:40]
        secret = cluster.klamm("token", "create", name, *options).stdout.strip()
        headers = {"Authorization": f"Bearer {secret}"}
        http = httpx.Client(base_url=cluster.http.base_url, headers=headers, trust_env=False)
        request.addfinalizer(http.close)
        http.name, http.secret = name, secret
        return http

    return make


def submit(http, **job):
    return http.post("/v1/jobs", json={"command": "true", **job})


def test_a_reader_can_use_no_route_that_changes_anything(cluster, token):
    submit(cluster.http, id="a", completions=0)
    wait_until(lambda: cluster.http.get("/v1/jobs/a").json()["finished_at"], "a job to rerun")
    reader, refused = token("--role=read"), 0
    for path, operations in reader.get("/openapi.json").json()["paths"].items():
        verb = "drain" if "nodes" in path else "delete"
        url = path.format(job_id="a", pipeline_id="a", name="default", node="n", verb=verb)
        for method in operations.keys() - {"get"}:
            body = NEEDS_BODY.get(path, {"priority": 1} if method == "patch" else {"name": "x"})
            body |= {"queue": "q"} if "aliases" in path else {}
            body |= {"value": 1} if "priority_classes" in path else {}
            body |= {"levels": ["rack"]} if "topologies" in path else {}
            answer = reader.request(method, url, json=body)
            assert (path, answer.status_code) == (path, 403)
            assert "has the role read" in answer.json()["detail"]
            refused += 1
    assert refused >= 15
    assert reader.get("/v1/jobs/a/explanation").status_code == 200
    assert (reader.get("/v1/doctor").status_code, reader.get("/").status_code) == (403, 200)


def test_a_submitter_has_the_schedules_of_its_queues_and_no_others(cluster, token):
    own = token("--role=submit", "--queue=mine")

    def apply(http, name, queue):
        job = {"command": "true", "queue": queue, "env": {"KEY": "secret"}}
        return http.post("/v1/schedules", json={"name": name, "cron": "@yearly", "job": job})

    assert apply(cluster.http, "theirs", "default").status_code == 200
    assert [apply(own, "mine", queue).status_code for queue in ("mine", "mine", "default")] == [
        200,
        200,
        403,
    ]
    assert apply(own, "theirs", "mine").status_code == 403
    for verb in ("pause", "resume", "trigger", "delete"):
        assert own.post(f"/v1/schedules/theirs/{verb}").status_code == 403
    values = [own.get(f"/v1/schedules/{n}/spec").json()["job"]["env"] for n in ("mine", "theirs")]
    assert values == [{"KEY": "secret"}, {"KEY": None}]
    assert own.post("/v1/schedules/mine/trigger").json()["type"] == "run_started"
    assert [own.delete("/v1/schedules/mine").status_code for _ in range(2)] == [200, 404]


def test_a_submitter_is_held_to_its_queues(cluster, token):
    team = token("--role=submit", "--queue=mine")
    submit(cluster.http, id="theirs", queue="theirs")
    for name, queue in {"short": "mine", "elsewhere.mine": "theirs"}.items():
        cluster.http.post("/v1/aliases", json={"name": name, "queue": queue}).raise_for_status()

    assert submit(team, id="mine", queue="mine").status_code == 201
    assert submit(team, queue="short").status_code == 201
    assert team.patch("/v1/jobs/mine", json={"priority": 3}).json()["type"] == "updated"
    refused = [
        submit(team, queue="theirs"),
        submit(team),
        submit(team, queue="mine", namespace="elsewhere"),
        team.patch("/v1/jobs/mine", json={"queue": "theirs"}),
        team.patch("/v1/jobs/theirs", json={"queue": "mine"}),
        team.post("/v1/jobs/theirs/cancel"),
        team.post(
            "/v1/jobs", json=[{"id": "half", "queue": "mine", "command": "x"}, {"command": "x"}]
        ),
    ]
    for answer in refused:
        assert (answer.status_code, "only mine" in answer.json()["detail"]) == (403, True)
    assert team.post("/v1/queues", json={"name": "mine"}).status_code == 403
    assert "half" not in cluster.outsider.state("job-existence")
    cancels = [{"type": "cancel", "id": job_id} for job_id in ("ghost", "mine")]
    results = team.post("/v1/commands", json=cancels).json()["results"]
    assert [result["type"] for result in results] == ["not_found", "cancelling"]


def test_a_deleted_token_stops_working_and_a_broken_keyring_locks_nobody_out(cluster, token):
    admin, keyring = token("--role=admin"), cluster.folder / "keyring"
    assert admin.post("/v1/queues", json={"name": "new"}).status_code == 200
    whole = keyring.read_text()
    keyring.write_text("tokens: [")
    assert admin.get("/v1/token").json()["role"] == "admin"
    assert "the keyring is broken" in cluster["gateway"].log.read_text()
    keyring.write_text(whole)
    cluster.klamm("token", "delete", admin.name)
    assert admin.get("/v1/token").status_code == 401
    assert admin.secret not in cluster["gateway"].log.read_text()


def test_too_many_requests_are_refused_and_the_client_waits_its_turn(cluster, token):
    slow = token("--role=read", "--rate-limit=1")
    refusal = next(a for a in (slow.get("/v1/token") for _ in range(100)) if not a.is_success)
    assert (refusal.status_code, refusal.headers["Retry-After"]) == (429, "1")
    assert "1 requests a second" in refusal.json()["detail"]
    assert cluster.http.get("/v1/token").status_code == 200
    with Client(str(slow.base_url), slow.secret) as client:
        assert client.nodes() == []


def test_a_body_over_the_limit_is_refused_even_in_chunks(cluster):
    answer = cluster.http.post("/v1/jobs", content=iter([b" " * 40_000] * 2))
    assert (answer.status_code, "limit of 65536 bytes" in answer.text) == (413, True)


def test_only_an_admin_sees_what_a_dead_letter_held(cluster, token):
    cluster.outsider.producer.produce(cluster.prefix + "commands", "PASSWORD=x", "bad")
    cluster.outsider.producer.flush()

    def values(http):
        return [letter["value"] for letter in http.get("/v1/dead-letters").json()["dead_letters"]]

    assert wait_until(lambda: values(cluster.http), "the letter") == ["PASSWORD=x"]
    assert values(token("--role=read")) == [None]
