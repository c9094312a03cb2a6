"""Which fields of its pod a job may set. Those that are not listed are refused.

A rule is a field's path without positions, and covers all that is below it. `=value` limits it to
that value. The fields of all the pod's other containers count as the container's.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from klamm.executor.drivers.common.metadata import NAME_PREFIX
from klamm_schemas.private.spec import PodFields

_OTHER_CONTAINERS = re.compile(r"^spec\.(initContainers|containers)")
_APPARMOR = "container.apparmor.security.beta.kubernetes.io/"


def _below(parent: str, names: str) -> list[str]:
    return [f"{parent}.{name}" for name in names.split()]


_IDENTITY = """
    runAsUser runAsGroup runAsNonRoot
    seccompProfile.type=RuntimeDefault appArmorProfile.type=RuntimeDefault
"""
# Without `host`, which would have the kubelet call any address.
_CHECK = """
    exec grpc sleep tcpSocket.port httpGet.path httpGet.port httpGet.scheme httpGet.httpHeaders
    initialDelaySeconds periodSeconds timeoutSeconds terminationGracePeriodSeconds
    failureThreshold successThreshold
"""
_CHECKS = "livenessProbe readinessProbe startupProbe lifecycle.postStart lifecycle.preStop"
DEFAULT_RULES = (
    *_below("spec", "automountServiceAccountToken enableServiceLinks imagePullSecrets hostUsers"),
    *_below("spec", "dnsConfig dnsPolicy hostAliases hostname subdomain setHostnameAsFQDN"),
    *_below("spec", "shareProcessNamespace hostIPC=false hostNetwork=false hostPID=false"),
    *_below("spec.securityContext", _IDENTITY),
    *_below("spec.securityContext", "fsGroup fsGroupChangePolicy supplementalGroups"),
    *_below("spec.volumes", "name configMap downwardAPI emptyDir ephemeral image"),
    *_below("spec.volumes", "persistentVolumeClaim projected secret"),
    *_below("container", "name image imagePullPolicy command args workingDir env envFrom"),
    *_below("container", "resources.requests resources.limits restartPolicy stdin stdinOnce tty"),
    *_below("container", "terminationMessagePath terminationMessagePolicy"),
    *_below("container.ports", "name containerPort protocol"),
    *_below("container.volumeMounts", "name mountPath readOnly subPath subPathExpr"),
    *_below("container.securityContext", _IDENTITY),
    *_below("container.securityContext", "capabilities.drop readOnlyRootFilesystem"),
    *_below("container.securityContext", "allowPrivilegeEscalation privileged=false"),
    *(rule for check in _below("container", _CHECKS) for rule in _below(check, _CHECK)),
)


class AllowList:
    def __init__(self, more: Iterable[str] = ()) -> None:
        self._rules = {*DEFAULT_RULES, *more}

    def why_refused(self, pod: PodFields) -> str | None:
        fields = [
            # The older way to say it.
            ("container.securityContext.appArmorProfile.type", value)
            for name, value in pod.annotations.items()
            if name.startswith(_APPARMOR) and value != "runtime/default"
        ]
        for path, value in _leaves({"spec": pod.spec, "container": pod.container}):
            fields.append((_OTHER_CONTAINERS.sub("container", path), value))
        return next(filter(None, (self._why_refused(path, value) for path, value in fields)), None)

    def _why_refused(self, path: str, value: str) -> str | None:
        if "secret" in path.lower() and value.startswith(NAME_PREFIX):
            return f"pod.{path} names {value}, and such secrets are Klamm's own"
        parts = path.split(".")
        covering = {f"{path}={value}", *(".".join(parts[: n + 1]) for n in range(len(parts)))}
        if covering & self._rules or (not value and self._has_rules_below(path)):
            return None
        return f"pod.{path} is not allowed here; see KLAMM_POD_ALLOW"

    def _has_rules_below(self, path: str) -> bool:
        return any(rule.startswith(f"{path}.") for rule in self._rules)


def _leaves(value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    if value == {}:
        # As `emptyDir: {}` shows, it can mean something.
        yield path, ""
    elif isinstance(value, dict):
        for name, part in value.items():
            yield from _leaves(part, f"{path}.{name}".removeprefix("."))
    elif isinstance(value, list):
        for part in value:
            yield from _leaves(part, path)
    else:
        yield path, value
