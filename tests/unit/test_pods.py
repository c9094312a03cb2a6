"""The pod that is made of a job, and what its status is taken to mean."""

import signal
import subprocess

import pytest

from klamm.deduper.normalize import submission_of
from klamm.executor.driver import Task
from klamm.executor.drivers.common.containers import Outcome
from klamm.executor.drivers.common.results import ResultError
from klamm.executor.drivers.kubernetes.allowed import AllowList
from klamm.executor.drivers.kubernetes.fields import InvalidPodError
from klamm.executor.drivers.kubernetes.outbox import result_of, with_result
from klamm.executor.drivers.kubernetes.pods import pod_of
from klamm.executor.drivers.kubernetes.settings import PodSettings
from klamm.executor.drivers.kubernetes.shell import forwarding_shell
from klamm.executor.drivers.kubernetes.starting import StartWatch
from klamm.executor.drivers.kubernetes.status import outcome
from klamm_schemas.codec import decode
from klamm_schemas.commands import SubmitJob
from klamm_schemas.pod_requests import requests_of
from klamm_schemas.private.leases import AttemptId, Present
from klamm_schemas.private.spec import Launch
from tests.support.drivers import CHECKPOINT


def pod_for(allow=(), row=None, **job):
    spec = submission_of(SubmitJob(type="submit", job={"id": "a", "image": "i", **job})).spec
    present = Present(AttemptId("u", 0, 1), "n", spec.needs.resources_milli)
    return pod_of(
        Task(present, "a", decode(Launch, spec.launch), row=row), "me", (), AllowList(allow)
    )


def volume(**source):
    return {"spec": {"volumes": [{"name": "v", **source}]}}


def context(**fields):
    return {"container": {"securityContext": fields}}


UNCONFINED = {"container.apparmor.security.beta.kubernetes.io/job": "unconfined"}
PRIVILEGED_INIT = [{"name": "i", "image": "i", "securityContext": {"privileged": True}}]


@pytest.mark.parametrize(
    ("pod", "rule"),
    [
        (context(privileged=True), "container.securityContext.privileged"),
        (context(capabilities={"add": ["NET_ADMIN"]}), "container.securityContext.capabilities"),
        (context(seccompProfile={"type": "Unconfined"}), "container.securityContext"),
        ({"annotations": UNCONFINED}, "container.securityContext.appArmorProfile"),
        ({"spec": {"initContainers": PRIVILEGED_INIT}}, "container.securityContext.privileged"),
        (volume(hostPath={"path": "/data"}), "spec.volumes.hostPath.path=/data"),
        (volume(hostPath={}), "spec.volumes.hostPath"),
        ({"spec": {"containers": PRIVILEGED_INIT}}, "container.securityContext.privileged"),
        ({"spec": {"hostNetwork": True}}, "spec.hostNetwork"),
        ({"spec": {"serviceAccountName": "trainer"}}, "spec.serviceAccountName=trainer"),
        ({"container": {"ports": [{"containerPort": 1, "hostPort": 1}]}}, "container.ports"),
    ],
)
def test_a_way_to_the_host_is_refused_until_a_rule_allows_it(pod, rule):
    with pytest.raises(InvalidPodError, match="is not allowed here"):
        pod_for(pod=pod)
    assert pod_for([rule], pod=pod)["spec"]["nodeName"] == "n"


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        ({"pod": {"spec": {"serviceAccountName": "admin"}}}, "is not allowed"),
        ({"pod": volume(secret={"secretName": "klamm-v-0-1"})}, "Klamm's own"),
        ({"pod": volume(emptyDirr={})}, "did you mean 'emptyDir'"),
        ({"pod": context(runAsUser="root")}, "must be a whole number"),
        ({"resources": {"gpu": 0.5}}, "fraction of a GPU"),
        (
            {"pod": {"spec": {"initContainers": [{"resources": {"limits": {"cpu": 2}}}]}}},
            "request more cpu",
        ),
    ],
)
def test_a_job_of_which_no_pod_can_be_made_has_a_cause(job, cause):
    with pytest.raises(InvalidPodError, match=cause):
        pod_for(["spec.serviceAccountName=trainer"], **job)


def test_text_gets_the_types_of_the_api():
    pod = volume(configMap={"name": "007", "defaultMode": "0440", "optional": "true"})
    (made,) = pod_for(pod=pod | context())["spec"]["volumes"]
    assert made["configMap"] == {"name": "007", "defaultMode": 0o440, "optional": True}


def test_the_kubelet_is_left_nothing_of_a_shell_script_to_expand():
    (container,) = pod_for(command="echo $$ $(KLAMM_INDEX)", env={"A": "$(B)"})["spec"][
        "containers"
    ]
    assert container["command"][-1] == "echo $$$$ $$(KLAMM_INDEX)"
    assert {"name": "A", "value": "$$(B)"} in container["env"]


def test_nor_anything_of_a_cell():
    theirs = {"container": {"env": [{"name": "X", "value": "x"}]}}
    pod = pod_for(command=["$(X)", "$(CELL)"], pod=theirs, row={"CELL": "$(X) $$"})
    (container,) = pod["spec"]["containers"]
    assert container["command"] == ["$(X)", "$$(X) $$$$"]
    assert {"name": "CELL", "value": "$$(X) $$$$"} in container["env"]


@pytest.mark.parametrize(("code", "recorded"), [(75, 75), (0, 143)])
def test_a_string_command_gets_the_signal_of_its_pods_first_process(tmp_path, code, recorded):
    (tmp_path / "train").write_text(CHECKPOINT)
    command = forwarding_shell(f"cd {tmp_path} && sh train {code}; echo next")
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as first:
        assert first.stdout.readline() == b"up\n"
        first.send_signal(signal.SIGTERM)
        assert (first.wait(30), first.stdout.read()) == (recorded, b"saved\n")


@pytest.mark.parametrize(("command", "code"), [("true", 0), ("exit 3", 3), ("kill -INT $$", 130)])
def test_otherwise_it_ends_as_it_would_alone(command, code):
    done = subprocess.run(forwarding_shell(command), capture_output=True, start_new_session=True)
    assert (done.returncode, done.stderr) == (code, b"")


def test_a_pod_requests_its_lease_and_is_held_to_its_limits():
    resources = {"cpu": 2, "gpu": 1, "memory": "1Gi"}
    (container,) = pod_for(resources=resources, limits={"memory": "2Gi"})["spec"]["containers"]
    assert container["resources"] == {
        "requests": {"cpu": "2", "memory": "1Gi", "nvidia.com/gpu": "1"},
        "limits": {"memory": "2Gi", "nvidia.com/gpu": "1"},
    }


def test_sidecars_add_to_a_pods_requests_and_other_init_containers_take_turns():
    def wanting(cpu, **more):
        return {"resources": {"requests": {"cpu": cpu}}, **more}

    spec = {"containers": [wanting("1")], "overhead": {"cpu": "100m"}}
    sidecar = wanting("2", restartPolicy="Always")
    assert requests_of(spec | {"initContainers": [wanting("2"), sidecar]})["cpu"] == 3100
    assert requests_of(spec | {"initContainers": [sidecar, wanting("2")]})["cpu"] == 4100


def exited(code, reason="Error", message=""):
    state = {"terminated": {"exitCode": code, "reason": reason, "message": message}}
    phase = "Failed" if code else "Succeeded"
    return {"phase": phase, "containerStatuses": [{"name": "job", "state": state}]}


PREEMPTED = [{"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}]


@pytest.mark.parametrize(
    ("status", "state", "cause"),
    [
        (exited(0), "succeeded", ""),
        (exited(137, "OOMKilled"), "failed", "out of memory"),
        (exited(137, "ContainerStatusUnknown"), "lost", "lost its container"),
        (exited(0) | {"conditions": PREEMPTED}, "lost", "PreemptionByScheduler"),
        (exited(143) | {"reason": "DeadlineExceeded"}, "failed", "timed out after 5s"),
        (exited(137) | {"reason": "Evicted", "message": "low on memory"}, "lost", "low on memory"),
        (
            exited(137) | {"reason": "Evicted", "message": 'v exceeds the limit "1Gi"'},
            "failed",
            "v",
        ),
        ({"phase": "Failed", "reason": "OutOfcpu"}, "lost", "OutOfcpu"),
    ],
)
def test_only_the_jobs_own_doing_is_a_failure(status, state, cause):
    found = outcome(pod_for() | {"status": status}, 5)
    assert (found.state, cause in found.message) == (state, True)


def test_running_out_of_memory_or_of_time_is_a_cause():
    greedy = outcome(pod_for() | {"status": exited(137, "OOMKilled")}, None, 2**30)
    assert (greedy.cause, greedy.message.endswith("its limit was 1Gi")) == ("out_of_memory", True)
    late = outcome(pod_for() | {"status": exited(0) | {"reason": "DeadlineExceeded"}}, 5)
    assert (late.state, late.cause) == ("failed", "timeout")


@pytest.mark.parametrize(
    ("job", "state"),
    [
        ({"command": "report > /dev/termination-log"}, "succeeded"),
        ({}, "succeeded"),
        ({"command": 'report > "$KLAMM_RESULT_FILE"'}, "failed"),
        ({"command": ["./a"], "files": {"a": "report > $KLAMM_RESULT_FILE"}}, "failed"),
    ],
)
def test_a_long_termination_message_fails_only_a_job_that_meant_it_as_a_result(job, state):
    pod = pod_for(**job) | {"status": exited(0, message="x" * 4096)}
    end = with_result(Outcome("succeeded", 0), pod, [])
    assert (end.state, end.result, "is too large" in end.message) == (state, None, True)


def test_a_result_that_kubernetes_may_have_cut_or_changed_is_not_taken():
    def result(message):
        return result_of(pod_for() | {"status": exited(0, message=message)}, ["hunter2"])

    assert (result(""), result("a hunter2"), len(result("x" * 4095))) == (None, "a [secret]", 4095)
    with pytest.raises(ResultError, match="the limit on Kubernetes is 4095 bytes"):
        result("x" * 4096)
    with pytest.raises(ResultError, match="is not UTF-8"):
        result("a\ufffd")


@pytest.mark.parametrize(("second", "state"), [(4, "succeeded"), (5, "failed")])
def test_a_deadline_that_the_kubelet_has_slept_through_spares_what_ended_before(second, state):
    status = exited(0) | {"phase": "Failed", "reason": "DeadlineExceeded"}
    status["startTime"] = "2026-01-01T00:00:00Z"
    status["containerStatuses"][0]["state"]["terminated"]["finishedAt"] = (
        f"2026-01-01T00:00:0{second}Z"
    )
    pod = pod_for(timeout=4) | {"status": status}
    assert (pod["spec"]["activeDeadlineSeconds"], outcome(pod, 4).state) == (5, state)


def test_the_jobs_own_container_gets_what_the_others_leave():
    asking = {"image": "i", "resources": {"requests": {"cpu": "2"}}}
    spec = {"containers": [asking], "initContainers": [asking | {"restartPolicy": "Always"}]}
    own, other = pod_for(resources={"cpu": 5}, pod={"spec": spec})["spec"]["containers"]
    assert own["resources"]["requests"] == {"cpu": "1"}
    assert other["env"] == [{"name": "JOB_COMPLETION_INDEX", "value": "0"}]


@pytest.mark.parametrize(
    ("message", "at_once", "in_the_end"),
    [
        ('failed to resolve reference "r/a:503": r/a:503: not found', "failed", "failed"),
        ("dial tcp: lookup r:5000: no such host", None, "failed"),
        (
            "unexpected status from HEAD request to https://r/v2/a: 429 Too Many Requests",
            None,
            "lost",
        ),
        ("received unexpected HTTP status: 503", None, "lost"),
    ],
)
def test_a_failed_pull_costs_a_retry_unless_the_registry_is_busy(message, at_once, in_the_end):
    waiting = {"waiting": {"reason": "ErrImagePull", "message": message}}
    pod = pod_for() | {"status": {"containerStatuses": [{"name": "job", "state": waiting}]}}
    watch, told = StartWatch(PodSettings(), 0), []
    first, last = (watch.outcome(pod, now, told.append) for now in (0, 30))
    assert (first and first.state, last.state) == (at_once, in_the_end)
    assert told == ([] if at_once else [f"ErrImagePull: {message}"])
