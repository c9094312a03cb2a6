"""The parts of a pod template that Klamm acts on. Those that it passes on are ignored here."""

from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from klamm_schemas.forms import refuse
from klamm_schemas.kubernetes.affinity import NodeAffinity
from klamm_schemas.kubernetes.base import Metadata, Part
from klamm_schemas.limits import MAX_LABELS
from klamm_schemas.pod import BINDING, OPTIONAL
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
    refused: ClassVar = {"fileKeyRef": ()}

    field_ref: FieldRef | None = None
    resource_field_ref: ResourceFieldRef | None = None
    config_map_key_ref: dict[str, Any] | None = None
    secret_key_ref: dict[str, Any] | None = None

    @property
    def needs_kubelet(self) -> bool:
        is_status = self.field_ref is not None and self.field_ref.field_path.startswith("status.")
        return bool(self.config_map_key_ref or self.secret_key_ref or is_status)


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
        *BINDING["container"],
        *OPTIONAL["container"],
        "resizePolicy",
        "terminationMessagePath",
        "terminationMessagePolicy",
    } - {"env", "name"}
    refused: ClassVar = dict.fromkeys(("restartPolicy", "restartPolicyRules"), ())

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


class InitContainer(Part):
    """All that Klamm reads of one. It is passed on as it was written."""

    restart_policy: Text | None = None
    resources: Requirements = Field(default_factory=Requirements)

    @model_validator(mode="before")
    @classmethod
    def _keep_own_fields(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {name: data.get(name) for name in ("restartPolicy", "resources")}


class AffinityTerms(Part):
    ignored: ClassVar = {"preferredDuringSchedulingIgnoredDuringExecution"}
    refused: ClassVar = {"requiredDuringSchedulingIgnoredDuringExecution": ()}


class Affinity(Part):
    node_affinity: NodeAffinity = Field(default_factory=NodeAffinity)
    pod_affinity: AffinityTerms | None = None
    pod_anti_affinity: AffinityTerms | None = None


class PodToleration(Part, Toleration):
    # It says when a taint evicts a pod, and none does here.
    ignored: ClassVar = {"tolerationSeconds"}


class PodSpec(Part):
    # Whom a job may preempt is for its queue to say.
    ignored: ClassVar = {*BINDING["spec"], *OPTIONAL["spec"], "preemptionPolicy"} - {
        "containers",
        "initContainers",
    }
    refused: ClassVar = {
        **dict.fromkeys(
            (
                "ephemeralContainers",
                "hostnameOverride",
                "overhead",
                "readinessGates",
                "resourceClaims",
                "resources",
                "schedulingGates",
            ),
            (),
        ),
        "os": ({"name": "linux"},),
        "schedulerName": ("default-scheduler",),
    }

    containers: list[Container] = Field(min_length=1)
    init_containers: list[InitContainer] = Field(default_factory=list)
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
        names = [container.name for container in self.containers]
        if len(set(names)) < len(names):
            refuse("must each have a name of their own", "containers")
        for position, constraint in enumerate(self.topology_spread_constraints):
            if constraint.get("whenUnsatisfiable") != "ScheduleAnyway":
                cause = "can only be a preference here, so it must be ScheduleAnyway"
                refuse(cause, "topologySpreadConstraints", position, "whenUnsatisfiable")
        return self


class PodTemplate(Part):
    metadata: Metadata = Field(default_factory=Metadata)
    spec: PodSpec
