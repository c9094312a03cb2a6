"""The pod template of a manifest."""

from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from klamm_schemas.forms import refuse
from klamm_schemas.kubernetes.base import Metadata, Part
from klamm_schemas.limits import MAX_LABELS
from klamm_schemas.taints import Toleration
from klamm_schemas.values import Count, Integer, Labels, Quantity, Resources, Text, Variable


class FieldRef(Part):
    ignored: ClassVar = {"apiVersion"}

    field_path: Text


class ResourceFieldRef(Part):
    ignored: ClassVar = {"containerName"}

    resource: Text
    divisor: Quantity | None = None


class ValueSource(Part):
    refused: ClassVar = dict.fromkeys(("configMapKeyRef", "secretKeyRef", "fileKeyRef"), ())

    field_ref: FieldRef | None = None
    resource_field_ref: ResourceFieldRef | None = None


class EnvVar(Part):
    name: Variable
    value: Text = ""
    value_from: ValueSource | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.value and self.value_from:
            refuse("cannot be given along with a value", "valueFrom")
        return self


class Requirements(Part):
    refused: ClassVar = {"claims": ()}

    requests: Resources = Field(default_factory=dict)
    limits: Resources = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name, request in self.requests.items():
            if request > self.limits.get(name, request):
                refuse("is more than its limit", "requests", name)
        return self


class Container(Part):
    ignored: ClassVar = {
        "imagePullPolicy",
        "ports",
        "readinessProbe",
        "resizePolicy",
        "terminationMessagePath",
        "terminationMessagePolicy",
    }
    refused: ClassVar = dict.fromkeys(
        (
            "envFrom",
            "lifecycle",
            "livenessProbe",
            "restartPolicy",
            "restartPolicyRules",
            "securityContext",
            "startupProbe",
            "stdin",
            "stdinOnce",
            "tty",
            "volumeDevices",
            "volumeMounts",
        ),
        (),
    )

    name: Text
    image: Text = Field(min_length=1)
    command: list[Text] = Field(default_factory=list)
    args: list[Text] = Field(default_factory=list)
    working_dir: Text | None = None
    env: list[EnvVar] = Field(default_factory=list)
    resources: Requirements = Field(default_factory=Requirements)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.command and not self.command[0].strip():
            refuse("is empty", "command", 0)
        return self


class AffinityTerms(Part):
    ignored: ClassVar = {"preferredDuringSchedulingIgnoredDuringExecution"}
    refused: ClassVar = {"requiredDuringSchedulingIgnoredDuringExecution": ()}


class Affinity(Part):
    node_affinity: AffinityTerms | None = None
    pod_affinity: AffinityTerms | None = None
    pod_anti_affinity: AffinityTerms | None = None


class PodToleration(Part, Toleration):
    # It says when a taint evicts a pod, and none does here.
    ignored: ClassVar = {"tolerationSeconds"}


class PodSpec(Part):
    # Whom a job may preempt is for its queue to say.
    ignored: ClassVar = {"enableServiceLinks", "imagePullSecrets", "preemptionPolicy"}
    refused: ClassVar = {
        **dict.fromkeys(
            (
                "dnsConfig",
                "ephemeralContainers",
                "hostAliases",
                "hostIPC",
                "hostNetwork",
                "hostPID",
                "hostname",
                "hostnameOverride",
                "initContainers",
                "overhead",
                "priorityClassName",
                "readinessGates",
                "resourceClaims",
                "resources",
                "runtimeClassName",
                "schedulingGates",
                "securityContext",
                "setHostnameAsFQDN",
                "shareProcessNamespace",
                "subdomain",
                "volumes",
            ),
            (),
        ),
        # As when they are left out.
        "automountServiceAccountToken": (True, "true"),
        "hostUsers": (True, "true"),
        "dnsPolicy": ("ClusterFirst", "Default"),
        "os": ({"name": "linux"},),
        "schedulerName": ("default-scheduler",),
        "serviceAccount": ("default",),
        "serviceAccountName": ("default",),
    }

    containers: list[Container] = Field(min_length=1)
    restart_policy: Literal["Never", "OnFailure"]
    active_deadline_seconds: Count | None = Field(default=None, ge=1)
    termination_grace_period_seconds: Count = 30
    node_selector: Labels = Field(default_factory=dict)
    node_name: Text | None = None
    tolerations: list[PodToleration] = Field(default_factory=list, max_length=MAX_LABELS)
    priority: Integer = 0
    affinity: Affinity | None = None
    topology_spread_constraints: list[dict[str, Any]] = Field(default_factory=list)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.containers) > 1:
            refuse("has several containers, and Klamm runs only one", "containers")
        for position, constraint in enumerate(self.topology_spread_constraints):
            if constraint.get("whenUnsatisfiable") != "ScheduleAnyway":
                cause = "can only be a preference here, so it must be ScheduleAnyway"
                refuse(cause, "topologySpreadConstraints", position, "whenUnsatisfiable")
        return self


class PodTemplate(Part):
    metadata: Metadata = Field(default_factory=Metadata)
    spec: PodSpec
