"""A whole manifest, and the job that it stands for."""

import re
from decimal import Decimal
from typing import Any, ClassVar, Literal

from pydantic import Field
from pydantic.alias_generators import to_snake

from klamm_schemas.forms import refuse
from klamm_schemas.job import LIMITABLE, Job
from klamm_schemas.kubernetes import CONTAINER, kueue_keys
from klamm_schemas.kubernetes.base import Metadata, Part, says_nothing
from klamm_schemas.kubernetes.pod import PodSpec
from klamm_schemas.kubernetes.spec import JobSpec, PodFailureRule
from klamm_schemas.kubernetes.variables import Variables
from klamm_schemas.pod import BINDING, OPTIONAL
from klamm_schemas.pod_requests import requests_of
from klamm_schemas.quantities import format_milli, to_milli

_LONGEST_NAME = 63
_DNS_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]*[a-z0-9])?")
_SERVERS_LABELS = ("controller-uid", "job-name")
_SERVERS_DEFAULTS = {
    "dnsPolicy": ("ClusterFirst", "Default"),
    "serviceAccount": ("default",),
    "serviceAccountName": ("default",),
}
_DEFAULT_BACKOFF_LIMIT = 6
_DEFAULT_CPU = Decimal("0.1")
"""For a container that asks for none. Kubernetes' scheduler scores such a pod by the same."""


class Manifest(Part):
    ignored: ClassVar = {"status"}

    api_version: Literal["batch/v1"]
    kind: Literal["Job"]
    metadata: Metadata = Field(default_factory=Metadata)
    spec: JobSpec


def job_of_manifest(data: dict[str, Any]) -> Job:
    """Raises `ValidationError`, with the manifest's own names for the fields."""
    if data.get("kind") != "Job":
        refuse(f"only a Job can run here, not {data.get('kind') or 'this'}", "kind")
    manifest = Manifest.model_validate(data)
    fields = _identity(manifest) | _rules(manifest.spec) | _pod(manifest, data)
    return Job.model_validate(fields | kueue_keys.fields_of(manifest.metadata, manifest.spec))


def _identity(manifest: Manifest) -> dict[str, Any]:
    metadata = manifest.metadata
    if metadata.name is None:
        cause = "is required, since it is the deduplication key; only a client can complete a "
        refuse(
            cause + "generateName", "metadata", "generateName" if metadata.generate_name else "name"
        )
    for field, name in (("name", metadata.name), ("namespace", metadata.namespace)):
        if len(name) > _LONGEST_NAME or not _DNS_NAME.fullmatch(name):
            rule = f"at most {_LONGEST_NAME} lower-case letters, digits, - and ."
            refuse(f"must be {rule}, and start and end with a letter or digit", "metadata", field)
    return {
        "id": metadata.qualified_name,
        "namespace": None if metadata.namespace == "default" else metadata.namespace,
        "labels": _own_labels(metadata),
        "suspend": manifest.spec.suspend,
    }


def _own_labels(metadata: Metadata) -> dict[str, str]:
    return {
        name: value
        for name, value in metadata.labels.items()
        if name.removeprefix("batch.kubernetes.io/") not in _SERVERS_LABELS
    }


def _rules(spec: JobSpec) -> dict[str, Any]:
    is_unlimited = spec.backoff_limit is None and spec.backoff_limit_per_index is None
    failure_rules = spec.pod_failure_policy.rules if spec.pod_failure_policy else []
    return {
        "completion_mode": "work_queue" if spec.is_work_queue else to_snake(spec.completion_mode),
        "completions": spec.index_count,
        "parallelism": spec.width,
        "backoff_limit": _DEFAULT_BACKOFF_LIMIT if is_unlimited else spec.backoff_limit,
        "backoff_limit_per_index": spec.backoff_limit_per_index,
        "max_failed_indexes": spec.max_failed_indexes,
        "failure_policy": [native for rule in failure_rules if (native := _failure_rule(rule))],
        "success_policy": spec.success_policy and [dict(r) for r in spec.success_policy.rules],
        "active_deadline": spec.active_deadline_seconds,
        "ttl_after_finished": spec.ttl_seconds_after_finished,
    }


def _failure_rule(rule: PodFailureRule) -> dict[str, Any] | None:
    if (codes := rule.on_exit_codes) is None:
        return None
    field = "exit_codes" if codes.operator == "In" else "not_exit_codes"
    return {"action": to_snake(rule.action), field: codes.values}


def _pod(manifest: Manifest, data: dict[str, Any]) -> dict[str, Any]:
    template = manifest.spec.template
    pod, container = template.spec, template.spec.containers[0]
    indexed = manifest.spec.completion_mode == "Indexed"
    variables = Variables(manifest.metadata, template.metadata, container, indexed, CONTAINER)
    words = [variables.expand(word) for word in container.command + container.args]
    pinned = {"kubernetes.io/hostname": pod.node_name} if pod.node_name else {}
    as_written = data["spec"]["template"]["spec"]
    written = as_written["containers"][0]
    passed_env = [written["env"][position] for position in variables.passed_on]
    return {
        "pod": {
            "labels": kueue_keys.without_kueues(_own_labels(template.metadata)),
            "annotations": kueue_keys.without_kueues(template.metadata.annotations),
            "spec": _passed_on("spec", as_written | {"containers": as_written["containers"][1:]}),
            "container": _passed_on("container", written | {"env": passed_env}),
        },
        "limits": {n: q for n, q in container.resources.limits.items() if n in LIMITABLE},
        "image": container.image,
        "command" if container.command else "args": words,
        "env": variables.env,
        "templated": True,
        "working_dir": container.working_dir,
        "resources": _resources(pod),
        "node_selector": pod.node_selector | pinned,
        "node_affinity": pod.affinity.node_affinity.as_terms() if pod.affinity else None,
        "tolerations": [dict(toleration) for toleration in pod.tolerations] or None,
        "priority": pod.priority,
        "timeout": pod.active_deadline_seconds,
        "stop_grace": pod.termination_grace_period_seconds,
    }


def _resources(pod: PodSpec) -> dict[str, Any]:
    """What the whole pod requests."""
    first, *further = (each.resources.limits | each.resources.requests for each in pod.containers)
    first = {"cpu": _DEFAULT_CPU} | first
    if not (further or pod.init_containers):
        return first

    def asking(amounts: dict[str, Decimal]) -> dict[str, Any]:
        return {
            "resources": {"requests": {n: format_milli(to_milli(q)) for n, q in amounts.items()}}
        }

    spec = {
        "containers": [asking(amounts) for amounts in (first, *further)],
        "initContainers": [
            asking(each.resources.limits | each.resources.requests)
            | {"restartPolicy": each.restart_policy}
            for each in pod.init_containers
        ],
    }
    return first | {name: format_milli(milli) for name, milli in requests_of(spec).items()}


def _passed_on(part: str, written: dict[str, Any]) -> dict[str, Any]:
    return {
        name: value
        for name, value in written.items()
        if name in OPTIONAL[part]
        or (
            name in BINDING[part]
            and not says_nothing(value)
            and value not in _SERVERS_DEFAULTS.get(name, ())
        )
    }
