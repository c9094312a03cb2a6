"""What only a real kubelet shows of the Kubernetes driver."""

import os
import time
from pathlib import Path

from tests.kubelet.cluster import create, kubectl, kubelet_down, kubelet_frozen
from tests.support.browser import expect_log
from tests.support.waiting import wait_until

FLOOD = "head -c 30000000 /dev/zero | tr '\\0' x | fold -w 999; echo"
UNTIL_TOLD = "until [ -e /go ]; do sleep 0.1; done; rm /go"


def submit(cluster, job_id, command, **fields):
    job = {"id": job_id, "image": "busybox:1", "command": command, "stop_grace": 1}
    cluster.outsider.submit(job | {"resources": {"cpu": "10m"}, "limits": {}} | fields)


def end_of(cluster, job_id):
    return cluster.outsider.expect("attempt_ended", job_id=job_id, number=1)[0]


def log_of(cluster, job_id):
    wait_until(lambda: cluster.http.get(f"/v1/jobs/{job_id}").json().get("finished_at"), "the view")
    return cluster.logs(job_id)


def await_output(cluster, job_id, text):
    wait_until(lambda: text in cluster.http.get(f"/v1/jobs/{job_id}/logs").text, text)


def pod_name(cluster, job_id):
    return f"klamm-{cluster.outsider.expect('accepted', job_id=job_id)[0]['uid']}-0-1"


def tell(cluster, job_id):
    kubectl("exec", "-nklamm-jobs", pod_name(cluster, job_id), "--", "touch", "/go")


def await_rotation(cluster, job_id):
    """Until the kubelet has begun the next file, too."""
    files = f"*{pod_name(cluster, job_id)}*/job/0.log*"
    wait_until(lambda: len(list(Path("/var/log/pods").glob(files))) > 1, "a rotation")


def test_a_timeout_counts_from_the_start_of_the_container(cluster):
    slow_start = {
        "spec": {"initContainers": [{"name": "i", "image": "busybox:1", "command": ["sleep", "4"]}]}
    }
    submit(cluster, "quick", "echo quick", timeout=2, pod=slow_start)
    submit(cluster, "late", ["sh", "-c", "trap 'exit 0' TERM; sleep 300 & wait"], timeout=2)
    assert (end_of(cluster, "quick")["state"], log_of(cluster, "quick")) == ("succeeded", "quick\n")
    assert end_of(cluster, "late")["message"] == "it timed out after 2s"


def test_a_cancelled_job_keeps_its_last_words(cluster):
    script = "trap 'echo saved; exit 0' TERM; echo up; sleep 300 & wait"
    submit(cluster, "unwanted", ["sh", "-c", script], stop_grace=30)
    await_output(cluster, "unwanted", "up")
    cluster.klamm("cancel", "unwanted")
    assert end_of(cluster, "unwanted")["state"] == "stopped"
    assert log_of(cluster, "unwanted") == "up\nsaved\n"
    expect_log(cluster, "unwanted", "up saved")


def test_a_program_that_cannot_start_exits_as_in_a_shell(cluster):
    programs = {"unknown": "no-such-program", "absent": "/no/such", "text": "/etc/passwd"}
    for job_id, program in programs.items():
        submit(cluster, job_id, [program])
    assert [end_of(cluster, job_id)["exit_code"] for job_id in programs] == [127, 127, 126]


def test_a_pod_that_cannot_start_shows_the_cause_and_then_fails(cluster):
    volume = {
        "spec": {"volumes": [{"name": "v", "configMap": {"name": "absent"}}]},
        "container": {"volumeMounts": [{"name": "v", "mountPath": "/v"}]},
    }
    submit(cluster, "volume", "true", pod=volume)
    submit(
        cluster,
        "variables",
        "true",
        pod={"container": {"envFrom": [{"configMapRef": {"name": "absent"}}]}},
    )
    submit(cluster, "image", "true", image="localhost:1/absent:1")
    second = {"name": "second", "image": "absent:1", "imagePullPolicy": "Never"}
    submit(cluster, "half", "sleep 300", pod={"spec": {"containers": [second]}})
    causes = dict.fromkeys(("volume", "variables"), 'configmap "absent" not found')
    causes["image"] = "failed to pull"
    for job_id, cause in causes.items():

        def shows_it(job_id=job_id, cause=cause):
            status = cluster.http.get(f"/v1/jobs/{job_id}").json()
            assert not status.get("finished_at")
            return status.get("reason") == "Starting" and cause in status["message"]

        wait_until(shows_it, cause)
    for job_id, cause in (causes | {"half": "ErrImageNeverPull"}).items():
        end = end_of(cluster, job_id)
        assert (end["state"], end["exit_code"], cause in end["message"]) == ("failed", 125, True)


def test_a_claim_that_waits_for_its_first_consumer_is_bound(cluster, tmp_path):
    late = {
        "provisioner": "kubernetes.io/no-provisioner",
        "volumeBindingMode": "WaitForFirstConsumer",
    }
    create("StorageClass", "late", "storage.k8s.io/v1", **late)
    common, size = (
        {"storageClassName": "late", "accessModes": ["ReadWriteOnce"]},
        {"storage": "1Mi"},
    )
    disk = {"capacity": size, "hostPath": {"path": os.fspath(tmp_path)}}
    create("PersistentVolume", "disk", spec=common | disk)
    create("PersistentVolumeClaim", "data", spec=common | {"resources": {"requests": size}})
    pod = {
        "spec": {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]},
        "container": {"volumeMounts": [{"name": "v", "mountPath": "/data"}]},
    }
    submit(cluster, "claim", "echo kept > /data/file", pod=pod)
    assert end_of(cluster, "claim")["state"] == "succeeded"
    assert (tmp_path / "file").read_text() == "kept\n"


def test_a_manifests_containers_all_run_to_their_end(cluster):
    def container(name, script, **more):
        command, resources = ["sh", "-c", script], {"limits": {"cpu": "200m"}}
        return {
            "name": name,
            "image": "busybox:1",
            "command": command,
            "resources": resources,
            **more,
        }

    pod = {
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 1,
        "initContainers": [container("proxy", "sleep 300", restartPolicy="Always")],
        "containers": [
            container("main", "echo first"),
            container("second", "sleep 1; echo index $JOB_COMPLETION_INDEX; exit 3"),
        ],
    }
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "two"}}
    job["spec"] = {"backoffLimit": 0, "template": {"spec": pod}}
    assert cluster.http.post("/v1/jobs", json=job).is_success
    end = end_of(cluster, "two")
    assert (end["exit_code"], end["message"]) == (3, "its container second failed")
    assert (
        log_of(cluster, "two") == "first\n\n[klamm: the last output of container second]\nindex 0\n"
    )


def test_a_rotated_log_keeps_its_start_and_its_end(cluster):
    submit(cluster, "flood", f"echo first; {UNTIL_TOLD}; {FLOOD}; {UNTIL_TOLD}; echo last")
    await_output(cluster, "flood", "first")
    tell(cluster, "flood")
    await_rotation(cluster, "flood")
    tell(cluster, "flood")
    log = log_of(cluster, "flood")
    assert (log[:6], log[-5:], log.count("last\n")) == ("first\n", "last\n", 1)
    printed, kept = 30_000_000 + 30_031 + len("first\nlast\n"), 2**20 + 2**18
    assert f"at least {printed - kept} bytes omitted" in log


def test_so_does_one_that_was_rotated_while_no_executor_ran(cluster):
    submit(cluster, "unseen", f"echo first; {UNTIL_TOLD}; {FLOOD}; {UNTIL_TOLD}; echo last")
    await_output(cluster, "unseen", "first")
    cluster["executor"].kill()
    tell(cluster, "unseen")
    await_rotation(cluster, "unseen")
    tell(cluster, "unseen")
    cluster["executor"].start()
    log = log_of(cluster, "unseen")
    assert (log[:6], log[-5:], "output may be missing here" in log) == ("first\n", "last\n", True)


def test_a_job_that_ends_in_time_while_the_kubelet_is_down_succeeds(cluster):
    submit(cluster, "alone", "echo up; sleep 5; echo done", timeout=8)
    await_output(cluster, "alone", "up")
    deadline = time.monotonic() + 10
    with kubelet_down():
        wait_until(lambda: time.monotonic() > deadline, "its deadline to pass")
    assert (end_of(cluster, "alone")["state"], log_of(cluster, "alone")) == (
        "succeeded",
        "up\ndone\n",
    )


def test_the_attempts_of_a_frozen_kubelet_are_lost_and_none_is_said_to_have_stopped(cluster):
    for job_id in ("kept", "cancelled"):
        submit(cluster, job_id, "[ $KLAMM_ATTEMPT != 1 ] || sleep 300")
        cluster.outsider.expect("attempt_started", job_id=job_id)
    with kubelet_frozen():
        cluster.klamm("cancel", "cancelled")
        ends = [end_of(cluster, job_id) for job_id in ("kept", "cancelled")]
    assert [(e["state"], "may still be running" in e["message"]) for e in ends] == [
        ("lost", True)
    ] * 2
    assert cluster.outsider.expect("finished", job_id="kept")[0]["state"] == "succeeded"
    wait_until(lambda: not kubectl("get", "pods", "-nklamm-jobs", "-oname"), "the pods to go")
