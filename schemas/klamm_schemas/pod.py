"""What a job may add to the pods of its attempts. Each executor has the last word on it."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from klamm_schemas.forms import Form, refuse, suggestion
from klamm_schemas.names import as_text
from klamm_schemas.values import Labels, Text

OPTIONAL = {
    "spec": ("automountServiceAccountToken", "enableServiceLinks", "hostUsers", "imagePullSecrets"),
    "container": ("imagePullPolicy", "name", "ports", "readinessProbe"),
}
"""A job does the same without these, so it can also run where there are no pods."""

BINDING = {
    "spec": (
        "containers",
        "dnsConfig",
        "dnsPolicy",
        "hostAliases",
        "hostIPC",
        "hostNetwork",
        "hostPID",
        "hostname",
        "initContainers",
        "priorityClassName",
        "runtimeClassName",
        "securityContext",
        "serviceAccount",
        "serviceAccountName",
        "setHostnameAsFQDN",
        "shareProcessNamespace",
        "subdomain",
        "volumes",
    ),
    "container": (
        "env",
        "envFrom",
        "lifecycle",
        "livenessProbe",
        "securityContext",
        "startupProbe",
        "stdin",
        "stdinOnce",
        "tty",
        "volumeDevices",
        "volumeMounts",
    ),
}


def _in_text(value: Any) -> Any:
    """A file's numbers arrive as text and JSON's do not, and both must give the same job."""
    if isinstance(value, dict):
        fields = {as_text(name): part for name, part in value.items()}
        return {name: _in_text(fields[name]) for name in sorted(fields) if fields[name] is not None}
    if isinstance(value, list):
        return [_in_text(part) for part in value]
    return as_text(value)


Fields = Annotated[dict[str, Any], BeforeValidator(_in_text)]


class Pod(Form):
    """Added to each attempt's pod, on Kubernetes."""

    labels: Labels = Field(default_factory=dict)
    """The pod's labels."""
    annotations: dict[Text, Text] = Field(default_factory=dict)
    """The pod's annotations."""
    spec: Fields = Field(default_factory=dict)
    """Fields of a PodSpec, by Kubernetes' names. Its `containers` run beside the job's own, and
    `resources` is for all of them together."""
    container: Fields = Field(default_factory=dict)
    """Fields of the job's own container."""

    @property
    def has_other_containers(self) -> bool:
        return bool(self.spec.get("containers") or self.spec.get("initContainers"))

    @property
    def binding_fields(self) -> list[tuple[str, str]]:
        """Those for which the job needs Kubernetes."""
        return [(part, n) for part in BINDING for n in getattr(self, part) if n in BINDING[part]]

    @model_validator(mode="after")
    def _check(self) -> Self:
        for part in BINDING:
            known = BINDING[part] + OPTIONAL[part]
            for name in getattr(self, part):
                if name not in known:
                    refuse(
                        f"is not a field that a job can set{suggestion(name, known)}", part, name
                    )
        return self
