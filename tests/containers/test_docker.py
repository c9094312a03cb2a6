"""The Docker driver, on a real engine."""

import io
import signal
import tarfile

import docker
import pytest

from klamm.executor.drivers.common.metadata import OWNER_LABEL
from klamm.executor.drivers.docker.engine import RefusedError
from klamm.local.names import SERVICES
from tests.support.browser import expect_log
from tests.support.command import klamm, write_json
from tests.support.deployment import Deployment
from tests.support.engine import base_image
from tests.support.ports import new_ports
from tests.support.servers import local_servers
from tests.support.stores import PASSWORD, places_of
from tests.support.waiting import wait_until

UNTIL_TOLD = "echo before; until [ -e /go ]; do sleep 0.1; done; echo after; exit 3"


@pytest.fixture(scope="module")
def engine():
    client = docker.from_env()
    yield client
    client.close()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, engine, secrets_dir):
    settings = {"drivers": "docker", "secrets_dir": secrets_dir, "docker_network": "none"}
    with (
        local_servers(tmp_path_factory.mktemp("servers")) as servers,
        Deployment(servers, tmp_path_factory.mktemp("docker"), **settings) as made,
    ):
        try:
            yield made.start(*(name for name in SERVICES if name != "accounting"))
        finally:
            for event in made.outsider.events:
                if not event.get("uid"):
                    continue
                for container in containers_of(engine, event):
                    container.remove(force=True)


def containers_of(engine, event):
    wanted = {"label": OWNER_LABEL, "name": event["uid"]}
    return engine.containers.list(all=True, filters=wanted, ignore_removed=True)


def start(cluster, engine, job_id, **fields):
    cluster.outsider.submit({"id": job_id, "image": base_image(), **fields})
    (started,) = cluster.outsider.expect("attempt_started", job_id=job_id)
    (container,) = containers_of(engine, started)
    return container


def end_of(cluster, job_id, **fields):
    cluster.outsider.submit({"id": job_id, "image": base_image(), **fields})
    return cluster.outsider.expect("attempt_ended", job_id=job_id)[0]


def test_a_container_gets_its_job_and_is_removed_afterwards(cluster, engine):
    script = 'echo "$KLAMM_JOB_ID $PLAIN $PWD $KEY ${#KEY}"; echo oops >&2; exit 7'
    fields = {"env": {"PLAIN": "a b"}, "working_dir": "/usr", "secrets": {"KEY": "password"}}
    end = end_of(cluster, "plain", command=script, **fields)
    assert (end["state"], end["exit_code"]) == ("failed", 7)
    cluster.klamm("wait", "plain", expect=1)
    assert sorted(cluster.logs("plain").splitlines()) == ["oops", "plain a b /usr [secret] 21"]
    wait_until(lambda: not containers_of(engine, end), "the container to be removed")
    assert places_of(PASSWORD, cluster) == set()


def test_limits_hold_and_a_cancel_stops_the_container_gently(cluster, engine):
    script = "trap 'echo bye; exit 0' TERM; echo up; sleep 300 & wait"
    resources = {"cpu": "500m", "memory": "64Mi"}
    container = start(cluster, engine, "held", command=script, resources=resources)
    host = container.attrs["HostConfig"]
    assert (host["NanoCpus"], host["Memory"]) == (5 * 10**8, 64 * 2**20)
    wait_until(lambda: b"up" in container.logs(), "the trap")
    cluster.klamm("cancel", "held")
    (end,) = cluster.outsider.expect("attempt_ended", job_id="held")
    cluster.klamm("wait", "held", expect=1)
    assert (end["state"], cluster.logs("held")) == ("stopped", "up\nbye\n")


@pytest.mark.parametrize(
    ("fields", "code", "cause"),
    [
        (
            {"command": ["python3", "-c", "b'x' * 2**29"], "resources": {"memory": "64Mi"}},
            137,
            "ran out of memory",
        ),
        (
            {"command": "trap '' TERM; sleep 300", "timeout": 2, "stop_grace": 1},
            137,
            "timed out after 2s",
        ),
        ({"command": ["no-such-program"]}, 127, ""),
        ({"image": f"127.0.0.1:{new_ports(1)[0]}/none"}, 125, "cannot pull 127.0.0.1"),
    ],
    ids=["memory", "timeout", "program", "pull"],
)
def test_a_failure_has_its_cause(cluster, request, fields, code, cause):
    end = end_of(cluster, request.node.callspec.id, **fields)
    assert (end["state"], end["exit_code"]) == ("failed", code)
    assert cause in (end["message"] or "")


def test_the_next_executor_adopts_a_running_container_and_one_that_ended(cluster, engine):
    running, outcome = (start(cluster, engine, name, command=UNTIL_TOLD) for name in ("on", "over"))
    wait_until(lambda: "before" in cluster.klamm("logs", "on").stdout, "its first line")
    cluster["executor"].kill()
    outcome.exec_run("touch /go")
    outcome.wait()
    cluster["executor"].start().wait_until_ready()
    running.exec_run("touch /go")
    for name in ("on", "over"):
        (status,) = cluster.klamm_json("wait", name, expect=1)["jobs"]
        assert [attempt["exit_code"] for attempt in status["attempts"]] == [3]
        assert cluster.logs(name) == "before\nafter\n"


def test_a_container_that_someone_removes_is_run_again(cluster, engine):
    script = '[ "$KLAMM_ATTEMPT" = 2 ] || sleep 300'
    start(cluster, engine, "removed", command=script).remove(force=True)
    (end,) = cluster.outsider.expect("attempt_ended", job_id="removed", number=1)
    assert end["state"] == "lost"
    assert cluster.outsider.expect("finished", job_id="removed")[0]["state"] == "succeeded"


def test_a_frozen_executors_container_stops_after_its_disconnect(cluster, engine):
    fields = {"stop_after_disconnect": 5, "stop_grace": 1}
    container = start(cluster, engine, "guarded", command="trap '' TERM; sleep 300", **fields)
    cluster["executor"].process.send_signal(signal.SIGSTOP)
    try:
        assert container.wait(timeout=60)["StatusCode"] == 137
    finally:
        cluster["executor"].process.send_signal(signal.SIGCONT)
    (end,) = cluster.outsider.expect("attempt_ended", job_id="guarded", number=1)
    assert (end["state"], "stop_after_disconnect" in end["message"]) == ("lost", True)
    cluster.klamm("cancel", "guarded")
    cluster.klamm("wait", "guarded", expect=1)


def test_klamm_run_finds_the_engine_and_leaves_no_container(engine, tmp_path):
    job = {"image": base_image(), "command": "test -e /.dockerenv && echo $KLAMM_UID"}
    uid = klamm("run", write_json(tmp_path / "job.json", job)).stdout.strip()
    assert uid
    assert containers_of(engine, {"uid": uid}) == []


def test_a_full_disk_is_recognised_by_the_engines_own_words(engine):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        entry = tarfile.TarInfo("large")
        entry.size = 2**20
        tar.addfile(entry, io.BytesIO(bytes(entry.size)))
    tiny = engine.volumes.create(driver_opts={"type": "tmpfs", "device": "tmpfs", "o": "size=4k"})
    container = engine.containers.create(base_image(), "true", volumes=[f"{tiny.name}:/tiny"])
    try:
        with pytest.raises(docker.errors.APIError) as refusal:
            container.put_archive("/tiny", archive.getvalue())
    finally:
        container.remove()
        tiny.remove()
    assert RefusedError(refusal.value.explanation).is_disk_full


@pytest.mark.browser
def test_the_web_page_shows_a_containers_log(cluster):
    command = r"printf '1%%\r\033[32mdone\n'"
    cluster.outsider.submit({"id": "boxed", "image": base_image(), "command": command})
    expect_log(cluster, "boxed", "done")
