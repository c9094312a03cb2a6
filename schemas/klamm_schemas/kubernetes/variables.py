"""A container's `$(VAR)` references and downward API, resolved as the kubelet resolves them.

What is known only when an attempt starts is left as a reference to one of Klamm's variables. So
the results are templates, in which a plain `$` is written `$$`.
"""

import math
import re
from collections.abc import Mapping

from klamm_schemas.forms import FieldPath, refuse
from klamm_schemas.kubernetes.base import CANNOT_HONOUR, Metadata
from klamm_schemas.kubernetes.pod import Container, ResourceFieldRef, ValueSource
from klamm_schemas.limits import MAX_COMMAND_BYTES

_TOKEN = re.compile(r"\$\$|\$\(([^)]*)\)|\$")
_KEYED = re.compile(r"metadata\.(labels|annotations)\['(.*)'\]")
_INDEX_KEY = "batch.kubernetes.io/job-completion-index"
_INDEX = "$(KLAMM_INDEX)"


class Variables:
    def __init__(
        self, job: Metadata, pod: Metadata, container: Container, indexed: bool, path: FieldPath
    ) -> None:
        name = _escaped(job.name or "")
        index = {_INDEX_KEY: _INDEX} if indexed else {}
        job_name = {"job-name": name, "batch.kubernetes.io/job-name": name}
        uid = dict.fromkeys(
            ("controller-uid", "batch.kubernetes.io/controller-uid"), "$(KLAMM_UID)"
        )
        self._container = container
        self._path = path
        self._budget = MAX_COMMAND_BYTES
        self._keyed = {
            "labels": _all_escaped(pod.labels) | job_name | uid | index,
            "annotations": _all_escaped(pod.annotations) | index,
        }
        self._fields = {
            "metadata.name": f"{name}-{_INDEX}-$(KLAMM_ATTEMPT)",
            "metadata.namespace": _escaped(job.namespace),
            "metadata.uid": f"$(KLAMM_UID)-{_INDEX}-$(KLAMM_ATTEMPT)",
            "spec.nodeName": "$(KLAMM_NODE)",
            "spec.serviceAccountName": "default",
        }
        self.env: dict[str, str] = {}
        self.passed_on: list[int] = []
        """The positions of the variables that only a kubelet can resolve."""
        for position, variable in enumerate(container.env):
            where = (*path, "env", position, "valueFrom")
            source = variable.value_from
            if source and source.needs_kubelet:
                self.env.pop(variable.name, None)
                self.passed_on.append(position)
                continue
            value = self._look_up(source, where) if source else self.expand(variable.value)
            self.env[variable.name] = value
        if indexed:
            # The controller appends it, so the command sees it and other variables do not.
            self.env.setdefault("JOB_COMPLETION_INDEX", _INDEX)

    def expand(self, text: str) -> str:
        def resolve(match: re.Match[str]) -> str:
            if match[1] is None:
                return "$$"
            return self._charged(self.env.get(match[1], _escaped(match[0])))

        # Past the last bracket, the search for one would start again at each `$(`.
        end = text.rfind(")") + 1
        return _TOKEN.sub(resolve, text[:end]) + re.sub(r"\$\$?", "$$", text[end:])

    def _charged(self, value: str) -> str:
        """Variables that each repeat the last one twice would fill any memory."""
        self._budget -= len(value)
        if self._budget < 0:
            refuse(f"expands to more than {MAX_COMMAND_BYTES} bytes", *self._path)
        return value

    def _look_up(self, source: ValueSource, path: FieldPath) -> str:
        if source.resource_field_ref:
            return self._amount(source.resource_field_ref, (*path, "resourceFieldRef", "resource"))
        if source.field_ref is None:
            refuse("names no source", *path)
        field = source.field_ref.field_path
        if keyed := _KEYED.fullmatch(field):
            return self._charged(self._keyed[keyed[1]].get(keyed[2], ""))
        if field not in self._fields:
            refuse(f"{field} {CANNOT_HONOUR}", *path, "fieldRef", "fieldPath")
        return self._charged(self._fields[field])

    def _amount(self, reference: ResourceFieldRef, path: FieldPath) -> str:
        kind, _, name = reference.resource.partition(".")
        limits, requests = self._container.resources.limits, self._container.resources.requests
        if kind not in ("limits", "requests"):
            refuse("must start with limits. or requests.", *path)
        if kind == "limits" and name not in limits:
            refuse("is not set, and Klamm cannot put the node's whole capacity in its place", *path)
        amount = (limits if kind == "limits" else limits | requests).get(name, 0)
        return str(math.ceil(amount / (reference.divisor or 1)))


def _escaped(text: str) -> str:
    return text.replace("$", "$$")


def _all_escaped(values: Mapping[str, str]) -> dict[str, str]:
    return {name: _escaped(value) for name, value in values.items()}
