"""The pod of an attempt, and the Secret that goes with it."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from klamm.executor.driver import Task
from klamm.executor.drivers.common.environment import arguments, variables
from klamm.executor.drivers.common.metadata import INFO_KEY, OWNER_LABEL, AttemptInfo, name_of
from klamm.executor.drivers.kubernetes.allowed import AllowList
from klamm.executor.drivers.kubernetes.api import Object
from klamm.executor.drivers.kubernetes.fields import InvalidPodError, typed
from klamm.executor.drivers.kubernetes.files import add_files
from klamm.executor.drivers.kubernetes.outbox import OUTBOX
from klamm.executor.drivers.kubernetes.shell import forwarding_shell
from klamm_schemas.codec import encode
from klamm_schemas.job import LIMITABLE
from klamm_schemas.pod_requests import GPU, requests_beside_first, requests_of
from klamm_schemas.private.spec import PodFields
from klamm_schemas.quantities import format_milli
from klamm_schemas.taints import Taints

OWN_ADDRESS = "$(KLAMM_POD_IP)"
"""Stands for a pod's address in its own variables and arguments. The kubelet fills it in."""

_POD_IP = {"name": "KLAMM_POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}
_INDEX_KEY = "batch.kubernetes.io/job-completion-index"
_DOLLAR = re.compile(r"\$(?:\((?P<name>[^()$]+)\))?")
_DOLLAR_OF_A_CELL = "\0"
"""Stands in for a `$` that the kubelet must never expand. No text of a job can hold it."""


def pod_of(
    task: Task, owner: str, taints: Taints, allowed: AllowList, start_timeout_s: float = 0
) -> Object:
    """Builds an attempt's pod, or raises `InvalidPodError`.

    The pod tolerates all of the node's taints, since the scheduler has checked that the job does.
    """
    launch, own = task.launch, task.launch.pod or PodFields()
    spec = typed(own.spec, "V1PodSpec", "pod.spec")
    container = typed(own.container, "V1Container", "pod.container")
    if cause := allowed.why_refused(own):
        raise InvalidPodError(cause)
    index = str(task.present.attempt.index)
    for other in (*spec.get("initContainers", ()), *spec.get("containers", ())):
        other["env"] = [{"name": "JOB_COMPLETION_INDEX", "value": index}, *other.get("env", ())]
    spec = {
        "automountServiceAccountToken": bool(
            spec.keys() & {"serviceAccount", "serviceAccountName"}
        ),
        "enableServiceLinks": False,
        **spec,
        **_pinned(task.present.node, spec),
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": math.ceil(launch.stop_grace_ms / 1000),
        "tolerations": [{"key": key, "operator": "Exists", "effect": e} for key, _, e in taints],
        "containers": [_container(task, container), *spec.get("containers", ())],
    }
    if launch.timeout_ms:
        # It is lowered once the container runs. A deadline cannot be raised.
        spec["activeDeadlineSeconds"] = math.ceil(start_timeout_s + launch.timeout_ms / 1000) + 1
    try:
        spec["containers"][0]["resources"] = _resources(task, requests_beside_first(spec))
        excess = requests_of(spec) - Counter(dict(task.present.resources_milli))
    except ValueError as error:
        raise InvalidPodError(f"pod.spec: {error}") from None
    if excess:
        raise InvalidPodError(f"its containers request more {min(excess)} than its resources give")
    info = encode(AttemptInfo.of(task)).decode()
    metadata = {
        "name": name_of(task.present.attempt),
        "labels": own.labels | {OWNER_LABEL: owner},
        "annotations": own.annotations | {INFO_KEY: info, _INDEX_KEY: index},
    }
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
    if launch.files:
        add_files(pod, launch)
    return pod


def _pinned(node: str, spec: Object) -> Object:
    """Only Kubernetes' scheduler binds a claim that waits for its first consumer. Any other pod
    starts sooner without that scheduler."""
    volumes = spec.get("volumes", ())
    if not any(volume.keys() & {"persistentVolumeClaim", "ephemeral"} for volume in volumes):
        return {"nodeName": node}
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    return {"affinity": {"nodeAffinity": required}}


def secret_of(task: Task, pod: Object) -> Object:
    """It belongs to the pod, so Kubernetes deletes it with that."""
    name, uid = pod["metadata"]["name"], pod["metadata"]["uid"]
    owner = {"apiVersion": "v1", "kind": "Pod", "name": name, "uid": uid}
    return {
        "metadata": {"name": name, "ownerReferences": [owner]},
        "immutable": True,
        "stringData": {str(n): value for n, value in enumerate(task.secrets.values())},
    }


def _container(task: Task, own: Object) -> Object:
    launch, name = task.launch, name_of(task.present.attempt)
    cells = {n: cell.replace("$", _DOLLAR_OF_A_CELL) for n, cell in (task.row or {}).items()}
    values = variables(replace(task, row=cells), outbox=OUTBOX)
    words = arguments(launch, values)
    if isinstance(launch.command, str):
        words = forwarding_shell(launch.command)
    if task.gang and task.gang.leader_address == OWN_ADDRESS:
        own = own | {"env": [_POD_IP, *own.get("env", ())]}
    theirs = {variable["name"] for variable in own.get("env", ()) if "name" in variable}

    def escaped(text: str) -> str:
        """The kubelet expands it again, and must only fill in what Klamm could not know."""

        def keep(match: re.Match[str]) -> str:
            is_unknown = match["name"] and match["name"] not in values and "envFrom" in own
            return match[0] if is_unknown or match["name"] in theirs else "$" + match[0]

        return _DOLLAR.sub(keep, text).replace(_DOLLAR_OF_A_CELL, "$$")

    secrets = [
        {"name": variable, "valueFrom": {"secretKeyRef": {"name": name, "key": str(n)}}}
        for n, variable in enumerate(task.secrets)
    ]
    plain = [{"name": n, "value": escaped(v)} for n, v in values.items() if n not in task.secrets]
    return {
        "name": "job",
        **own,
        "image": launch.image,
        "command" if launch.command else "args": list(map(escaped, words)),
        "workingDir": launch.working_dir or "",
        "env": [*own.get("env", ()), *plain, *secrets],
    }


def _resources(task: Task, others: Counter[str]) -> Object:
    """The job's own container gets what the others leave of the lease."""
    limits = dict(task.launch.limits_milli)
    leased = dict(Counter(dict(task.present.resources_milli)) - others)
    if leased.get("gpu", 0) % 1000:
        raise InvalidPodError("Kubernetes cannot give a pod a fraction of a GPU")
    # Kubernetes wants any other resource limited to just what is requested.
    limits |= {name: milli for name, milli in leased.items() if name not in LIMITABLE}
    # Left out, a request would be taken to equal its limit.
    requests = {n: min(leased.get(n, 0), limits.get(n, math.inf)) for n in leased | limits}
    return {"requests": _quantities(requests), "limits": _quantities(limits)}


def _quantities(amounts_milli: Mapping[str, float]) -> dict[str, str]:
    quantities = {}
    for name, milli in amounts_milli.items():
        kubernetes_name = GPU if name == "gpu" else name
        quantities[kubernetes_name] = format_milli(int(milli))
    return quantities
