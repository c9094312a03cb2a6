"""The Helm chart, judged by the API server."""

import pytest
import yaml

from klamm.buildkite.settings import BuildkiteSettings
from klamm.executor.drivers.kubernetes.settings import PodSettings
from klamm.executor.node import NodeSettings
from klamm.executor.settings import DriverSettings
from klamm.gateway.service import GatewaySettings
from klamm.local.names import SERVICES, SOURCES
from klamm.service.settings import ServiceSettings
from tests.kubernetes.conftest import WITH_SECRETS

EVERYTHING = WITH_SECRETS | {
    "image.pullSecrets[0]": "registry",
    "kafka.protocol": "SASL_SSL",
    "kafka.secret": "kafka",
    "kafka.caSecret": "kafka-ca",
    "kafka.certSecret": "kafka-cert",
    "redis.secret": "redis",
    "settings.PARTITIONS": 12,
    "services.gateway.keyringSecret": "keyring",
    "services.executor.kafkaSecret": "kafka-executor",
    "services.executor.allow[0]": "spec.hostPID",
    "services.buildkite.enabled": "true",
    "services.buildkite.secret": "buildkite",
    "services.deduper.replicas": 3,
    "services.rescheduler.autoscaling.enabled": "true",
}


@pytest.fixture(scope="module")
def rendered(helm):
    return list(filter(None, yaml.safe_load_all(helm("template", "full", EVERYTHING).stdout)))


def of_kind(items, kind):
    return {
        item["metadata"]["labels"]["app.kubernetes.io/component"]: item
        for item in items
        if item["kind"] == kind
    }


def dry_run(plane, item):
    version, metadata = item["apiVersion"], item["metadata"]
    group = f"/apis/{version}" if "/" in version else "/api/v1"
    within = f"/namespaces/{metadata['namespace']}" if "namespace" in metadata else ""
    return plane.http.patch(
        f"{group}{within}/{item['kind'].lower()}s/{metadata['name']}",
        params={"dryRun": "All", "fieldValidation": "Strict", "fieldManager": "tests"},
        headers={"Content-Type": "application/apply-patch+yaml"},
        json=item,
    )


@pytest.mark.usefixtures("executor_token")
def test_the_api_server_takes_every_object_without_a_warning(plane, rendered):
    for item in rendered:
        answer = dry_run(plane, item)
        assert (answer.is_success, answer.headers.get("Warning")) == (True, None), answer.text
    deployment = of_kind(rendered, "Deployment")["gateway"]
    assert not dry_run(plane, deployment | {"spec": deployment["spec"] | {"typo": 1}}).is_success


def test_every_pod_meets_the_restricted_standard(plane, rendered):
    metadata = {"name": "strict", "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}
    plane.call("POST", "/api/v1/namespaces", {"metadata": metadata})
    for name, deployment in of_kind(rendered, "Deployment").items():
        pod = {"metadata": {"name": name}, "spec": deployment["spec"]["template"]["spec"]}
        assert plane.call("POST", "/api/v1/namespaces/strict/pods", pod, dryRun="All")


def test_each_service_scales_on_its_own(rendered):
    deployments = of_kind(rendered, "Deployment")
    replicas = {name: item["spec"].get("replicas") for name, item in deployments.items()}
    own = {"deduper": 3, "rescheduler": None, "gateway": 2}
    assert replicas == dict.fromkeys(SERVICES + SOURCES, 1) | own
    assert of_kind(rendered, "PodDisruptionBudget").keys() == deployments.keys()
    assert list(of_kind(rendered, "HorizontalPodAutoscaler")) == ["rescheduler"]


def test_every_variable_is_a_setting_and_credentials_come_by_reference(rendered):
    kinds = (ServiceSettings, GatewaySettings, BuildkiteSettings)
    kinds += (NodeSettings, DriverSettings, PodSettings)
    known = {f"KLAMM_{name.upper()}" for kind in kinds for name in kind.model_fields}
    references = {}
    for name, deployment in of_kind(rendered, "Deployment").items():
        variables = deployment["spec"]["template"]["spec"]["containers"][0]["env"]
        assert {variable["name"] for variable in variables} <= known | {"KLAMM_GATEWAY"}
        sources = (variable["valueFrom"] for variable in variables if "valueFrom" in variable)
        references[name] = {source["secretKeyRef"]["name"] for source in sources}
    assert references == {name: {"kafka"} for name in SERVICES} | {
        "projector": {"kafka", "redis"},
        "gateway": {"kafka", "redis", "gateway"},
        "executor": {"kafka-executor"},
        "buildkite": {"buildkite"},
    }


@pytest.mark.parametrize(
    ("verb", "resource", "namespace", "is_allowed"),
    [
        ("create", "pods", "klamm-jobs", True),
        ("create", "pods", "klamm", False),
        ("delete", "pods", "default", False),
        ("get", "secrets", "klamm", False),
        ("list", "secrets", "klamm-jobs", False),
        ("patch", "nodes", "", False),
    ],
)
def test_the_executor_has_few_rights(plane, executor_token, verb, resource, namespace, is_allowed):
    asked = {"verb": verb, "resource": resource, "namespace": namespace}
    answer = plane.http.post(
        "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
        headers={"Authorization": f"Bearer {executor_token}"},
        json={"spec": {"resourceAttributes": asked}},
    )
    assert answer.json()["status"]["allowed"] == is_allowed


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"kafka.brokers": ""}, "kafka.brokers is required"),
        ({"services.sheduler.replicas": 2}, "services.sheduler: there is no such service"),
        ({"services.executor.replicas": 2}, "a cluster has one executor"),
        ({"services.executor.namespace": "klamm"}, "must not be the release's"),
        ({"services.gateway.autoscaling.enabled": "true"}, "no lag to scale by"),
    ],
)
def test_values_that_cannot_work_are_refused(helm, values, cause):
    assert cause in helm("template", "bad", values, expect=1).stderr
