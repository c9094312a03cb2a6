"""The Kubernetes executor, with only the rights that the chart gives it."""

import json
import signal
from base64 import b64decode

import pytest

from klamm.executor.drivers.kubernetes.api import Api
from klamm.local.names import SERVICES
from tests.kubernetes.kubelet import NODES, PODS, kubelets, name_of, variables_of
from tests.support.deployment import Deployment
from tests.support.drivers import in_a_loop
from tests.support.servers import local_servers
from tests.support.stores import PASSWORD, places_of
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def kubelet(plane):
    with kubelets(plane) as made:
        made.add_node("main", 64, {"use": "main"})
        yield made


@pytest.fixture(scope="module")
def cluster(plane, kubelet, executor_token, secrets_dir, tmp_path_factory):
    settings = {"drivers": "kubernetes", "secrets_dir": secrets_dir, "node_timeout": "5m"}
    settings |= {"pod_error_grace": "1s", "pod_allow": "spec.hostPID"}
    with (
        local_servers(tmp_path_factory.mktemp("servers")) as servers,
        Deployment(servers, tmp_path_factory.mktemp("cluster"), **settings) as made,
    ):
        made.env["KUBECONFIG"] = str(plane.kubeconfig("executor", executor_token))
        yield made.start(*(name for name in SERVICES if name != "accounting"))


def submit(cluster, job_id, **fields):
    job = {"id": job_id, "image": "app", "command": ["work"], "node_selector": {"use": "main"}}
    cluster.outsider.submit(job | fields)


def start(cluster, kubelet, job_id, output="", **fields):
    submit(cluster, job_id, **fields)
    kubelet.run(pod := kubelet.pod_of(job_id), output)
    cluster.outsider.expect("attempt_started", job_id=job_id)
    return pod


def end_of(cluster, job_id):
    (end,) = cluster.outsider.expect("attempt_ended", job_id=job_id, number=1)
    return end


def attempts_of(cluster, job_id):
    (status,) = cluster.klamm_json("wait", job_id, "--timeout", 60)["jobs"]
    assert status["failed"] == 0
    return [attempt["state"] for attempt in status["attempts"]]


def cpus(cluster):
    nodes = cluster.http.get("/v1/nodes").json()["nodes"]
    return {node["name"]: node["resources"].get("cpu", "0") for node in nodes}


def test_a_node_offers_what_other_pods_leave(cluster, kubelet, plane):
    others = "/api/v1/namespaces/default/pods"
    container = {"name": "c", "image": "other", "resources": {"requests": {"cpu": "3"}}}
    spec = {"nodeName": "shared", "containers": [container]}
    plane.call("POST", others, {"metadata": {"name": "other"}, "spec": spec})
    taint = {"key": "team", "value": "a", "effect": "NoSchedule"}
    kubelet.add_node("shared", 4, {"use": "shared"}, taints=[taint])
    wait_until(lambda: cpus(cluster).get("shared") == "1", "the node")

    fields = {"node_selector": {"use": "shared"}, "tolerations": ["team=a:NoSchedule"]}
    submit(cluster, "wide", resources={"cpu": 2}, **fields)
    wait_until(lambda: "NoNodeFits" in cluster.http.get("/v1/jobs/wide").text, "the reason")
    plane.call("PATCH", f"{others}/other/status", {"status": {"phase": "Succeeded"}})
    pod = kubelet.pod_of("wide")
    assert (pod["spec"]["nodeName"], pod["spec"]["tolerations"][0]["key"]) == ("shared", "team")
    wait_until(lambda: cpus(cluster)["shared"] == "4", "its own pod not to be taken off")

    plane.call("PATCH", f"{NODES}/shared", {"spec": {"unschedulable": True}})
    wait_until(lambda: "shared" not in cpus(cluster), "the cordon")
    kubelet.exit(pod, 0)
    assert attempts_of(cluster, "wide") == ["succeeded"]


def test_a_node_gets_no_more_pods_than_its_kubelet_takes(cluster, kubelet):
    kubelet.add_node("narrow", 8, {"use": "narrow"}, pods=1)
    submit(cluster, "many", completions=3, node_selector={"use": "narrow"})

    def pending():
        return [pod for pod in kubelet.pods_of("many") if pod["status"]["phase"] == "Pending"]

    for _ in range(3):
        (pod,) = wait_until(pending, "the next pod")
        kubelet.exit(pod, 0)
    assert attempts_of(cluster, "many") == ["succeeded"] * 3


def test_a_manifests_template_passes_through_and_its_pod_is_deleted_afterwards(cluster, kubelet):
    reference = {"name": "MODE", "valueFrom": {"configMapKeyRef": {"name": "c", "key": "k"}}}
    container = {
        "name": "main",
        "image": "app:1",
        "args": ["--mode=$(MODE)", "--index=$(JOB_COMPLETION_INDEX)"],
        "env": [reference],
        "resources": {"requests": {"cpu": "500m"}, "limits": {"memory": "1Gi"}},
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
    }
    spec = {
        "restartPolicy": "Never",
        "nodeSelector": {"use": "main"},
        "securityContext": {"runAsUser": 1000},
        "volumes": [{"name": "data", "emptyDir": {}}],
        "initContainers": [{"name": "fetch", "image": "fetcher"}],
        "containers": [container],
    }
    template = {"metadata": {"labels": {"app": "train"}}, "spec": spec}
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "train"}}
    job["spec"] = {"completionMode": "Indexed", "completions": 1, "template": template}
    assert cluster.http.post("/v1/jobs", json=job).is_success

    pod = kubelet.pod_of("train")
    (made,) = pod["spec"]["containers"]
    assert pod["metadata"]["labels"]["app"] == "train"
    assert [pod["spec"][name] for name in ("securityContext", "volumes", "nodeName")] == [
        spec["securityContext"],
        spec["volumes"],
        "main",
    ]
    assert pod["spec"]["initContainers"][0]["image"] == "fetcher"
    assert pod["spec"]["automountServiceAccountToken"] is False
    assert (made["args"], "command" in made) == (["--mode=$(MODE)", "--index=0"], False)
    assert (made["env"][0], made["volumeMounts"]) == (reference, container["volumeMounts"])
    assert made["resources"] == {
        "requests": {"cpu": "500m", "memory": "1Gi"},
        "limits": {"memory": "1Gi"},
    }
    kubelet.run(pod, "one\n")
    wait_until(lambda: cluster.http.get("/v1/jobs/train/logs").text.count("one"), "its first line")
    kubelet.exit(pod, 0, "two\n")
    assert attempts_of(cluster, "train") == ["succeeded"]
    assert cluster.logs("train") == "one\ntwo\n"
    wait_until(lambda: not kubelet.pods_of("train"), "the pod to be deleted")


@pytest.mark.parametrize(
    ("pod", "cause"),
    [
        ({"container": {"securityContext": {"privileged": True}}}, "privileged is not allowed"),
        ({"spec": {"volumes": [{"name": "v", "hostPath": {"path": "/"}}]}}, "hostPath.path is not"),
        ({"spec": {"hostPID": True}}, "violates PodSecurity"),
        ({"container": {"volumeMounts": [{"name": "v", "mountPath": "/v"}]}}, "Not found"),
    ],
    ids=["privileged", "host-path", "baseline", "invalid"],
)
def test_a_pod_that_may_not_exist_fails_its_attempt(cluster, kubelet, request, pod, cause):
    submit(cluster, job_id := request.node.callspec.id, pod=pod)
    end = end_of(cluster, job_id)
    assert (end["state"], end["exit_code"]) == ("failed", 125)
    assert cause in end["message"]
    assert kubelet.pods_of(job_id) == []


def test_the_lease_of_a_pod_that_cannot_start_is_returned(cluster, kubelet):
    submit(cluster, "stuck")
    kubelet.wait(pod := kubelet.pod_of("stuck"), "ErrImagePull", "429 Too Many Requests")
    end = end_of(cluster, "stuck")
    assert (end["state"], end["message"]) == (
        "lost",
        "its pod cannot start: ErrImagePull: 429 Too Many Requests",
    )
    kubelet.await_deletion(pod)
    kubelet.exit(kubelet.pod_of("stuck", 2), 0)
    assert attempts_of(cluster, "stuck") == ["lost", "succeeded"]


def drained(plane, kubelet, pod):
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name_of(pod)}}
    plane.call("POST", f"{PODS}/{name_of(pod)}/eviction", eviction)
    # A program that stops when it is told to has not done its work.
    kubelet.exit(pod, 0)


def squeezed(plane, kubelet, pod):
    kubelet.exit(pod, 137, reason="Evicted", message="The node was low on resource: memory.")


def deleted(plane, kubelet, pod):
    kubelet.remove(pod)


@pytest.mark.parametrize(
    ("fault", "cause"), [(drained, "evicted"), (squeezed, "low on resource"), (deleted, "deleted")]
)
def test_a_pod_that_is_taken_away_is_lost_and_runs_again(cluster, kubelet, plane, fault, cause):
    fault(plane, kubelet, start(cluster, kubelet, job_id := fault.__name__))
    assert cause in end_of(cluster, job_id)["message"]
    kubelet.exit(kubelet.pod_of(job_id, 2), 0)
    assert attempts_of(cluster, job_id) == ["lost", "succeeded"]


def test_a_cancel_deletes_the_pod_and_waits_until_it_is_gone(cluster, kubelet):
    pod = start(cluster, kubelet, "unwanted", stop_grace="2m")
    cluster.klamm("cancel", "unwanted")
    leaving = wait_until(
        lambda: kubelet.pod_of("unwanted")["metadata"].get("deletionGracePeriodSeconds"), "a stop"
    )
    assert (leaving, cluster.klamm_json("status", "unwanted")["reason"]) == (120, "Stopping")
    kubelet.remove(pod)
    assert cluster.outsider.expect("finished", job_id="unwanted")[0]["state"] == "cancelled"


def test_a_pod_gets_its_files_and_its_row_and_leaves_a_result(cluster, kubelet):
    files = {"bin/run.sh": "#!/bin/sh\necho é\n", "large": "x" * 130_000}
    pod = start(cluster, kubelet, "script", files=files, each=[{"LR": "0.10"}])
    (container,) = pod["spec"]["containers"]
    assert (container["workingDir"], variables_of(pod)["LR"]) == ("/klamm", "0.10")
    assert variables_of(pod)["KLAMM_RESULT_FILE"] == container["terminationMessagePath"]
    items = {item["path"]: item for item in pod["spec"]["volumes"][-1]["downwardAPI"]["items"]}
    found = {}
    for mount in container["volumeMounts"][1:]:
        item = items[mount["subPath"]]
        key = item["fieldRef"]["fieldPath"].split("'")[1]
        found[mount["mountPath"]] = (pod["metadata"]["annotations"][key], item["mode"])
    assert found == {
        "/klamm/bin/run.sh": (files["bin/run.sh"], 0o755),
        "/klamm/large": (files["large"], 0o644),
    }
    kubelet.exit(pod, 0, result="0.93\n")
    assert (attempts_of(cluster, "script"), end_of(cluster, "script").get("usage")) == (
        ["succeeded"],
        None,
    )
    (row,) = cluster.klamm_json("results", "script")["results"]
    assert row["result"].strip() == "0.93"


def test_a_silent_pod_is_deleted_and_has_stalled(cluster, kubelet):
    kubelet.await_deletion(start(cluster, kubelet, "silent", "up\n", stall_timeout=1))
    end = end_of(cluster, "silent")
    assert (end["state"], "no output and no progress for 1s" in end["message"]) == ("failed", True)


@pytest.mark.parametrize("how", ["kill", "stop"])
def test_the_next_executor_adopts_the_pods_and_makes_no_second(cluster, kubelet, how):
    names = [f"{how}-{name}" for name in ("on", "over", "gone")]
    on, over, gone = (start(cluster, kubelet, name, "one\n") for name in names)
    getattr(cluster["executor"], how)()
    kubelet.exit(over, 0, "two\n")
    kubelet.remove(gone)
    cluster["executor"].start()

    kubelet.exit(kubelet.pod_of(names[2], 2), 0)
    assert [pod["metadata"]["uid"] for pod in kubelet.pods_of(names[0])] == [on["metadata"]["uid"]]
    kubelet.exit(on, 0, "two\n")
    assert [attempts_of(cluster, name) for name in names] == [
        ["succeeded"],
        ["succeeded"],
        ["lost", "succeeded"],
    ]
    assert [cluster.logs(name) for name in names[:2]] == ["one\ntwo\n"] * 2


def test_nothing_is_missed_when_a_watch_expires(cluster, kubelet, plane):
    over, gone = (start(cluster, kubelet, name) for name in ("unseen-end", "unseen-deletion"))
    executor = cluster["executor"]
    executor.process.send_signal(signal.SIGSTOP)
    # The next API server knows no history from before its start.
    plane.api_server.terminate()
    plane.api_server.wait()
    plane.start_api_server()
    kubelet.exit(over, 0)
    kubelet.remove(gone)
    executor.process.send_signal(signal.SIGCONT)

    kubelet.exit(kubelet.pod_of("unseen-deletion", 2), 0)
    assert attempts_of(cluster, "unseen-end") == ["succeeded"]
    assert attempts_of(cluster, "unseen-deletion") == ["lost", "succeeded"]
    assert "a watch expired" in executor.log.read_text()


def test_a_secret_is_in_a_secret_of_the_pod_and_nowhere_else(cluster, kubelet, plane):
    pod = start(cluster, kubelet, "keyed", f"it is {PASSWORD}\n", secrets={"KEY": "password"})
    assert (variables_of(pod)["KEY"], PASSWORD in str(pod)) == (None, False)
    secret = plane.call("GET", f"/api/v1/namespaces/klamm-jobs/secrets/{name_of(pod)}")
    assert [b64decode(value).decode() for value in secret["data"].values()] == [PASSWORD]
    assert secret["metadata"]["ownerReferences"][0]["uid"] == pod["metadata"]["uid"]
    # The next executor has only that Secret to tell it what to hide.
    cluster["executor"].kill()
    kubelet.exit(pod, 0, f"still {PASSWORD}\n")
    cluster["executor"].start()
    assert attempts_of(cluster, "keyed") == ["succeeded"]
    assert cluster.logs("keyed") == "it is [secret]\nstill [secret]\n"
    assert places_of(PASSWORD, cluster) == set()


def test_an_executor_without_rights_says_which_it_lacks(cluster, plane):
    accounts = "/api/v1/namespaces/default/serviceaccounts"
    plane.call("POST", accounts, {"metadata": {"name": "nobody"}})
    token = plane.call("POST", f"{accounts}/nobody/token", {"spec": {}})["status"]["token"]
    env = {"KUBECONFIG": plane.kubeconfig("nobody", token), "KLAMM_NODE_NAME": "other"}
    done = cluster.klamm("serve", "executor", env=env, expect=1, timeout=60)
    assert "cannot list resource" in done.stdout + done.stderr


@in_a_loop
async def test_a_token_that_is_refused_is_fetched_again_from_its_plugin(
    plane, tmp_path, monkeypatch
):
    version, answer = "client.authentication.k8s.io/v1", tmp_path / "credential.json"

    def issue(token):
        credential = {"apiVersion": version, "kind": "ExecCredential", "status": {"token": token}}
        answer.write_text(json.dumps(credential))

    path = plane.kubeconfig("plugin")
    config = json.loads(path.read_text())
    plugin = {"apiVersion": version, "command": "cat", "args": [str(answer)]}
    config["users"][0]["user"] = {"exec": plugin}
    path.write_text(json.dumps(config))
    monkeypatch.setattr(
        "kubernetes_asyncio.config.kube_config.KUBE_CONFIG_DEFAULT_LOCATION", str(path)
    )
    monkeypatch.setenv("KUBECONFIG", str(path))
    issue("expired")
    async with Api.connect() as api:
        issue(plane.token)
        assert (await api.call(api.core.list_node))["kind"] == "NodeList"
