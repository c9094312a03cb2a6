import re

import pytest
import yaml
from pydantic import ValidationError

from klamm.deduper.normalize import digest_of
from klamm.errors import BadInputError
from klamm.files.jobs import read_files
from klamm_schemas.forms import describe
from klamm_schemas.reading import read_job
from tests.support.command import klamm, write_json
from tests.support.manifests import manifest, on_kafka
from tests.support.stories import Story, exits, order

EXPORTED = """
apiVersion: v1
kind: List
metadata: {resourceVersion: ""}
items:
- apiVersion: batch/v1
  kind: Job
  metadata:
    annotations: {kubectl.kubernetes.io/last-applied-configuration: "{}"}
    creationTimestamp: "2026-01-01T00:00:00Z"
    generation: 1
    labels: {batch.kubernetes.io/controller-uid: 5e1f, controller-uid: 5e1f, job-name: a}
    name: a
    namespace: default
    resourceVersion: "812"
    uid: 5e1f
  spec:
    backoffLimit: 6
    completionMode: NonIndexed
    completions: 1
    manualSelector: false
    parallelism: 1
    podReplacementPolicy: TerminatingOrFailed
    selector: {matchLabels: {batch.kubernetes.io/controller-uid: 5e1f}}
    suspend: false
    template:
      metadata: {creationTimestamp: null, labels: {controller-uid: 5e1f, job-name: a}}
      spec:
        containers:
        - command: ["true"]
          image: busybox
          imagePullPolicy: Always
          name: main
          resources: {}
          terminationMessagePath: /dev/termination-log
          terminationMessagePolicy: File
        dnsPolicy: ClusterFirst
        restartPolicy: Never
        schedulerName: default-scheduler
        securityContext: {}
        terminationGracePeriodSeconds: 30
  status: {succeeded: 1, conditions: [{type: Complete, status: "True"}]}
"""


def test_an_exported_job_is_the_same_job_as_its_original(tmp_path):
    (tmp_path / "a.yaml").write_text(EXPORTED)
    (exported,) = read_files([str(tmp_path / "a.yaml")]).jobs
    assert digest_of(on_kafka(exported.as_data())) == digest_of(on_kafka(manifest()))
    assert on_kafka(yaml.safe_load(EXPORTED)["items"][0]).job_id == "a"


def test_what_can_be_honoured_is():
    container = {
        "workingDir": "/data",
        "resources": {"requests": {"cpu": "1"}, "limits": {"cpu": "2", "nvidia.com/gpu": 1}},
    }
    pod = {
        "nodeSelector": {"a": "b"},
        "activeDeadlineSeconds": 5,
        "terminationGracePeriodSeconds": 2,
    }
    metadata = {"name": "a", "namespace": "team", "labels": {"kueue.x-k8s.io/queue-name": "q"}}
    job = read_job(manifest(container, pod, metadata, suspend=True, ttlSecondsAfterFinished=0))
    expected = {
        "id": "team.a",
        "queue": "q",
        "suspend": False,
        "working_dir": "/data",
        "resources": {"cpu": "1", "gpu": "1"},
        "node_selector": {"a": "b"},
        "timeout": "5s",
        "stop_grace": "2s",
        "ttl_after_finished": "0s",
    }
    assert {name: job.as_data()[name] for name in expected} == expected


REQUIRED = {
    "podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "a"}]}
}
SECRET = [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}]
POD_IP = [{"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}]
BOMB = [{"name": "A", "value": "$(A)$(A)"}] * 40
DISRUPTION = {"rules": [{"action": "Count", "onPodConditions": [{"type": "DisruptionTarget"}]}]}


@pytest.mark.parametrize(
    ("data", "field"),
    [
        (manifest(pod={"ephemeralContainers": [{}]}), "spec.template.spec.ephemeralContainers"),
        (manifest(pod={"containers": [{"name": "a", "image": "i"}] * 2}), "spec.containers"),
        (manifest(pod={"affinity": REQUIRED}), "requiredDuringSchedulingIgnoredDuringExecution"),
        (manifest(pod={"restartPolicy": "Always"}), "spec.restartPolicy"),
        (manifest({"env": BOMB}), "containers[0]"),
        (manifest(podFailurePolicy=DISRUPTION), "rules[0].onPodConditions[0]"),
        (manifest(backofflimit=1), "spec.backofflimit: unknown field; did you mean 'backoffLimit'"),
        (manifest(metadata={"generateName": "a-"}), "metadata.generateName"),
        (manifest(metadata={"name": "My_Job"}), "metadata.name"),
        (manifest({"command": [""]}), "containers[0].command[0]"),
        (manifest(podReplacementPolicy="Bogus"), "spec.podReplacementPolicy"),
        (
            manifest(completionMode="Indexed", completions=10**6, backoffLimitPerIndex=0),
            "maxFailedIndexes",
        ),
        (manifest() | {"kind": "CronJob"}, "kind"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_honoured_is_refused_by_name(data, field):
    with pytest.raises(ValidationError) as caught:
        read_job(data)
    assert re.search(re.escape(field) + "[:?]", describe(caught.value))


@pytest.mark.parametrize(
    ("data", "field"),
    [
        (manifest(pod={"volumes": [{"name": "v"}]}), "spec.template.spec.volumes"),
        (manifest(pod={"initContainers": [{"name": "i"}]}), "spec.template.spec.initContainers"),
        (manifest(pod={"securityContext": {"runAsUser": 5}}), "spec.securityContext"),
        (manifest(pod={"serviceAccountName": "admin"}), "spec.serviceAccountName"),
        (manifest({"env": SECRET}), "containers[0].env"),
        (manifest({"env": POD_IP}), "containers[0].env"),
        (manifest({"securityContext": {"allowPrivilegeEscalation": False}}), "securityContext"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_only_a_pod_can_honour_needs_kubernetes(data, field, tmp_path):
    assert "pods" in on_kafka(data).spec.needs.features
    assert digest_of(on_kafka(data)) != digest_of(on_kafka(manifest()))
    with pytest.raises(BadInputError, match=re.escape(field) + ": .* only Kubernetes"):
        read_files([str(write_json(tmp_path / "a.json", data))], images="ignore")


def test_blanks_and_defaults_as_helm_prints_them_do_no_harm():
    container = {"securityContext": {"privileged": False, "capabilities": {}}}
    pod = {"hostUsers": True, "automountServiceAccountToken": True}
    job = read_job(manifest(container, pod, {"name": "a", "namespace": "", "labels": {"k": None}}))
    assert (job.id, job.labels) == ("a", {"k": ""})


def test_a_small_manifest_that_grows_too_large_is_refused_on_kafka():
    source = {"fieldRef": {"fieldPath": "metadata.annotations['big']"}}
    grows = manifest({"env": [{"name": f"V{n}", "valueFrom": source} for n in range(30)]})
    grows["spec"]["template"]["metadata"] = {"annotations": {"big": "x" * 100_000}}
    assert "expands to more than" in on_kafka(grows).cause
    assert "the job is too large" in on_kafka(manifest({"args": ["$(" * 100_000]})).cause


def test_variables_are_expanded_as_the_kubelet_does(tmp_path):
    def from_field(name, path):
        return {"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}

    memory = {"resourceFieldRef": {"resource": "requests.memory", "divisor": "1Mi"}}
    env = [
        from_field("I", "metadata.annotations['batch.kubernetes.io/job-completion-index']"),
        from_field("NS", "metadata.namespace"),
        {"name": "MEM", "valueFrom": memory},
        {"name": "OUT", "value": "$(NS)-$(I)-$(LATER)-$$(I)"},
        {"name": "LATER", "value": "a"},
        {"name": "LATER", "value": "$(LATER)b"},
    ]
    args = ['echo "$OUT" "$@"', "sh", "$(JOB_COMPLETION_INDEX) $(MEM) $(LATER) $(NO) $$ $1 $(OUT)"]
    container = {"command": ["sh", "-c"], "args": args, "env": env}
    container["resources"] = {"limits": {"memory": "32Mi"}}
    file = write_json(
        tmp_path / "a.json", manifest(container, completionMode="Indexed", completions=2)
    )
    out = "default-1-$(LATER)-$(I)"
    lines = klamm("run", "--ignore-image", file).stdout.splitlines()
    assert lines[1] == f"[a/1] {out} 1 32 ab $(NO) $ $1 {out}"


def submit(data, **step):
    return {"command": {"type": "submit", "job": data}, **step}


def test_a_work_queue_starts_nothing_after_a_success_and_waits_for_the_rest():
    runs = {0: [{"duration": 5}], 1: exits(1), 2: [{"duration": 30, "exit_code": 1}]}
    job = Story(submit(manifest(parallelism=3), runs=runs))["a"]
    assert (job.state, job.succeeded, job.failed, len(job.attempts)) == ("succeeded", 1, 2, 3)
    assert job.finished_at == "2026-01-01T00:00:30.000Z"


def test_a_suspended_manifest_waits_to_be_resumed():
    assert Story(submit(manifest(suspend=True)), order("resume", "a", at=9)).starts("a") == [9]


def test_other_kinds_are_skipped_with_a_notice_unless_nothing_else_is_there(tmp_path):
    config = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}}
    done = klamm("validate", write_json(tmp_path / "both.json", [config, manifest()]))
    assert done.stdout == "valid: 1 job\n"
    assert "skipped ConfigMap settings" in done.stderr
    assert "apply it with kubectl" in done.stderr
    for others in ([config], [manifest(), manifest() | {"kind": "Jobs"}]):
        with pytest.raises(BadInputError, match="only a Job"):
            read_files([str(write_json(tmp_path / "bad.json", others))])


def test_validate_warns_of_a_pod_that_the_default_rules_refuse(tmp_path):
    def warnings(source):
        job = manifest(pod={"volumes": [{"name": "v", **source}]})
        return klamm("validate", write_json(tmp_path / "a.json", job)).stderr

    assert "pod.spec.volumes.hostPath.path is not allowed" in warnings({"hostPath": {"path": "/"}})
    assert warnings({"emptyDir": {}}) == ""
