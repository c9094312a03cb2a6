"""The chart's pods, really running."""

import pytest

from tests.kubelet.cluster import kubectl
from tests.support.command import klamm, klamm_json, write_json
from tests.support.deployment import TOKEN
from tests.support.waiting import wait_until

MEETING = """
if [ $KLAMM_INDEX = 0 ]; then exec nc -l -p $KLAMM_LEADER_PORT; fi
until echo "hello to $1" | nc $KLAMM_LEADER_ADDR $KLAMM_LEADER_PORT; do sleep 0.2; done
"""


@pytest.fixture(scope="module")
def env(install):
    install(replicas=1)
    kubectl(
        "wait",
        "-nklamm",
        "deployments",
        "--all",
        "--for=jsonpath={.status.readyReplicas}=1",
        "--timeout=200s",
    )
    service = kubectl("get", "-nklamm", "service", "klamm-gateway", as_json=True)
    yield {
        "KLAMM_GATEWAY": f"http://{service['spec']['clusterIP']}:8470",
        "KLAMM_TOKEN": TOKEN,
        "NO_PROXY": "*",
    }
    install(replicas=0)


def test_a_gang_meets_at_its_leaders_pod_under_the_baseline_profile(env, tmp_path):
    command = ["sh", "-c", f"echo I am $1 $(hostname -i); {MEETING}", "sh", "$(KLAMM_LEADER_ADDR)"]
    job = {"id": "gang", "image": "busybox:1", "command": command, "resources": {"cpu": "100m"}}
    job |= {"gang": True, "completions": 2, "stop_after_disconnect": "never"}
    klamm("submit", "--wait", write_json(tmp_path / "gang.json", job), env=env, timeout=120)
    own, heard = klamm("logs", "gang", "--index", 0, env=env).stdout.splitlines()
    told, address = own.split()[2:]
    assert (told, heard) == (address, f"hello to {address}")


def test_a_gang_with_default_settings_is_told_what_to_set(env, tmp_path):
    job = {"id": "default", "image": "busybox:1", "gang": True, "completions": 2}
    job["resources"] = {"cpu": "100m"}
    done = klamm("submit", write_json(tmp_path / "gang.json", job), env=env)
    assert "stop_after_disconnect: never" in done.stderr
    wait_until(
        lambda: (
            "stop_after_disconnect: never" in klamm_json("status", "default", env=env)["message"]
        ),
        "the advice",
    )


def test_no_service_has_been_restarted(env):
    pods = kubectl("get", "-nklamm", "pods", as_json=True)["items"]
    assert [pod["status"]["containerStatuses"][0]["restartCount"] for pod in pods] == [0] * 8
