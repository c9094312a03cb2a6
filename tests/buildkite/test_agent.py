"""Buildkite's own agent as a process, against the local server."""

import os
import shutil
import subprocess
from contextlib import nullcontext

import pytest

from klamm.local.cluster.toolchain import cached, from_conda
from klamm.local.names import SERVICES
from tests.support.buildkite import TOKEN, local_buildkite
from tests.support.command import write_json
from tests.support.deployment import Deployment
from tests.support.servers import local_servers
from tests.support.waiting import wait_until

VERSION = "3.130.0"

pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def agent():
    with cached(f"buildkite-agent-{VERSION}") as (folder, is_there):
        if not is_there:
            go = shutil.which("go") or from_conda(
                "go", ["go-nocgo"], "bin/go", "install Go", nullcontext
            )
            # Unoptimised, it is built sooner.
            command = [go, "install", "-gcflags=all=-N -l", "-ldflags=-s -w"]
            env = os.environ | {"GOBIN": str(folder), "CGO_ENABLED": "0"}
            subprocess.run(
                [*command, f"github.com/buildkite/agent/v3@v{VERSION}"], env=env, check=True
            )
    return folder / "agent"


@pytest.fixture(scope="module")
def buildkite():
    with local_buildkite() as server:
        yield server


@pytest.fixture(scope="module")
def cluster(agent, buildkite, tmp_path_factory):
    folder, secrets = tmp_path_factory.mktemp("cluster"), tmp_path_factory.mktemp("secrets")
    (secrets / "buildkite-agent-token").write_text(TOKEN)
    job = write_json(folder / "agent.json", {"command": [str(agent), "start"], "stop_grace": "1m"})
    settings = {"buildkite_endpoint": buildkite.url, "buildkite_token": TOKEN, "buildkite_job": job}
    with (
        local_servers(tmp_path_factory.mktemp("servers")) as servers,
        Deployment(servers, folder, secrets_dir=secrets, **settings) as made,
    ):
        yield made.start(*(name for name in SERVICES if name != "accounting"), "buildkite")


def test_a_build_runs_and_leaves_no_sockets_behind(cluster, buildkite):
    build = buildkite.add(command='echo "socket=$BUILDKITE_AGENT_JOB_API_SOCKET"; exit 3')
    (finished,) = cluster.outsider.expect("finished", job_id=build.id)
    assert finished["state"] == "succeeded", cluster.logs(build.id)
    assert [report["exit_status"] for report in build.reports] == ["3"], build.log
    socket = build.log.rpartition("socket=")[2].split()[0]
    assert socket.endswith(".sock")
    assert not os.access(socket.partition("/job-api")[0], os.F_OK)


def test_a_job_that_is_cancelled_in_klamm_cancels_its_build(cluster, buildkite):
    build = buildkite.add(
        command="trap 'echo still here' TERM; echo $((6 * 7)) up; sleep 600 & wait; sleep 600"
    )
    wait_until(lambda: "42 up" in build.log, "the build")
    cluster.klamm("cancel", build.id)
    (end,) = cluster.outsider.expect("attempt_ended", job_id=build.id)
    assert [report["signal_reason"] for report in build.reports] == ["agent_stop"]
    assert (end["state"], end["exit_code"]) == ("stopped", 0)
