"""The Compose file, as an operator uses it."""

import json
import os
import shutil
import subprocess
import threading
from collections import Counter
from contextlib import closing

import httpx
import pytest

from klamm.local.names import SERVICES
from tests.support.engine import ROOT
from tests.support.outsider import Outsider
from tests.support.ports import new_ports
from tests.support.waiting import wait_until

pytestmark = pytest.mark.timeout(1200)

# Each run of a job leaves a line where every executor can write.
MARKS = {
    "services": {"executor": {"volumes": ["marks:/var/lib/klamm"]}},
    "volumes": {"marks": {}},
}


class Compose:
    def __init__(self, folder):
        kafka, prometheus = new_ports(2)
        self.kafka, self.prometheus = f"127.0.0.1:{kafka}", f"http://127.0.0.1:{prometheus}"
        self.env = os.environ | {
            "KAFKA_PORT": str(kafka),
            "PROMETHEUS_PORT": str(prometheus),
            "GATEWAY_PORTS": "18470-18479",
            "KLAMM_IMAGE": "klamm:compose-test",
            "KLAMM_NODE_RESOURCES": "cpu=8",
        }
        (folder / "marks.json").write_text(json.dumps(MARKS))
        has_plugin = subprocess.run(["docker", "compose", "version"], capture_output=True)
        program = (
            [shutil.which("docker-compose")] if has_plugin.returncode else ["docker", "compose"]
        )
        files = ["-f", ROOT / "docker-compose.yml", "-f", folder / "marks.json"]
        self.command = [*program, "--project-name", "klamm-test", *files]

    def __call__(self, *arguments):
        done = subprocess.run(
            [*self.command, *arguments], env=self.env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def up(self, **scale):
        self("up", "--detach", "--wait", *(f"--scale={name}={n}" for name, n in scale.items()))

    def klamm(self, *arguments):
        return self("exec", "-T", "gateway", "klamm", *arguments)

    def containers(self):
        return [json.loads(line) for line in self("ps", "--format", "json").splitlines()]

    def query(self, expression):
        url, params = f"{self.prometheus}/api/v1/query", {"query": expression}
        return httpx.get(url, params=params, trust_env=False).json()["data"]["result"]


@pytest.fixture(scope="module")
def compose(tmp_path_factory):
    compose = Compose(tmp_path_factory.mktemp("compose"))
    try:
        # As on a new machine, where `up` must build the image.
        compose("down", "--volumes")
        subprocess.run(["docker", "image", "rm", compose.env["KLAMM_IMAGE"]], capture_output=True)
        compose.up()
        yield compose
    finally:
        print(compose("logs", "--tail", "20"))
        compose("--profile", "monitoring", "down", "--volumes", "--timeout", "1")


def test_every_container_is_healthy_and_every_port_is_on_loopback(compose):
    containers = compose.containers()
    assert {c["Service"]: c["Health"] for c in containers} == dict.fromkeys(
        ["kafka", "redis", *SERVICES], "healthy"
    )
    published = [p for c in containers for p in c["Publishers"] or () if p["PublishedPort"]]
    assert [port["URL"] for port in published] == ["127.0.0.1"] * 2
    assert "succeeded" in compose.klamm("submit", "--wait", "--", "true")
    assert "keeping up" in compose.klamm("doctor")
    wait_until(lambda: "default,default,cpu" in compose.klamm("usage", "--csv"), "accounting")


def test_every_service_scales_up_and_down_under_load_with_no_job_lost_or_doubled(compose):
    ids, enough, labels = [], threading.Event(), {"test": "scaling"}
    command = 'echo "$KLAMM_JOB_ID/$KLAMM_ATTEMPT" >> /var/lib/klamm/marks'

    def publish(outsider):
        while not enough.wait(0.02) and len(ids) < 20_000:
            ids.append(f"load-{len(ids)}")
            outsider.submit(*[{"id": ids[-1], "command": command, "labels": labels}] * 2)

    with closing(Outsider(compose.kafka)) as outsider:
        load = threading.Thread(target=publish, args=(outsider,))
        load.start()
        try:
            compose.up(**dict.fromkeys(SERVICES, 2) | {"scheduler": 3})
            counts = Counter(c["Service"] for c in compose.containers() if c["Health"] == "healthy")
            assert [counts[name] for name in SERVICES] == [2, 2, 2, 3, 2, 2, 2, 2]
            outsider.expect("finished", len(ids) + 30, labels=labels)
            compose.up(**dict.fromkeys(SERVICES, 1))
            assert len(compose.containers()) == 2 + len(SERVICES)
            outsider.expect("finished", len(ids) + 30, labels=labels)
        finally:
            enough.set()
            load.join()
        for kind in ("finished", "duplicate"):
            events = outsider.expect(kind, len(ids), labels=labels)
            assert Counter(event["job_id"] for event in events) == Counter(ids)
        ended = outsider.expect("attempt_ended", labels=labels)

    # An executor that shuts down stops its attempts, so those alone may have a successor.
    by_state = {state: set() for state in ("succeeded", "lost")}
    for event in ended:
        by_state[event["state"]].add(f"{event['job_id']}/{event['number']}")
    marks = compose("exec", "-T", "executor", "cat", "/var/lib/klamm/marks").split()
    assert len(by_state["succeeded"]) == len(ids)
    assert Counter(m for m in marks if m not in by_state["lost"]) == Counter(by_state["succeeded"])
    print(f"{len(ids)} jobs, {len(by_state['lost'])} attempts lost to a shutdown")


def test_jobs_and_the_token_outlive_their_containers(compose):
    before = compose.klamm("list", "--json"), compose("exec", "-T", "gateway", "cat", "token")
    compose("down")
    compose.up()
    after = compose.klamm("list", "--json"), compose("exec", "-T", "gateway", "cat", "token")
    assert after == before
    assert json.loads(after[0])["jobs"]


def test_prometheus_finds_every_service_and_answers_every_panel(compose):
    compose("--profile", "monitoring", "up", "--detach", "--wait", "prometheus")
    compose(
        "exec", "-T", "prometheus", "promtool", "test", "rules", "/etc/prometheus/alerts.test.yml"
    )
    wait_until(lambda: len(compose.query("klamm_ready == 1")) == len(SERVICES), "every service")
    queue = {"name": "default", "quota": {"cpu": {"nominal": 2}}}
    with closing(Outsider(compose.kafka)) as outsider:
        outsider.send({"type": "apply_queue", "queue": queue})
    compose.klamm("submit", "--wait", "--", "true")
    compose.klamm("submit", "--", "sleep", "600")
    dashboard = json.loads((ROOT / "deploy/grafana/dashboards/klamm.json").read_text())
    for panel in dashboard["panels"]:
        for target in panel["targets"]:
            expression = target["expr"].replace("$__rate_interval", "1m")
            wait_until(lambda e=expression: compose.query(e), f"data for {panel['title']}")
