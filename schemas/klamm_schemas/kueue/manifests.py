"""A whole manifest, and the definition that it stands for."""

from typing import Any, ClassVar, Generic, Literal, TypeVar

from pydantic import Field, ValidationError
from pydantic.alias_generators import to_camel, to_snake

from klamm_schemas.forms import FieldPath, problems, refuse
from klamm_schemas.kubernetes.base import Metadata, Part
from klamm_schemas.kueue.specs import (
    ClusterQueueSpec,
    CohortSpec,
    LocalQueueSpec,
    ResourceFlavorSpec,
    ResourceGroup,
    TopologySpec,
)
from klamm_schemas.queue import (
    Alias,
    Cohort,
    Definition,
    Flavor,
    NodeTopology,
    PriorityClass,
    Queue,
)
from klamm_schemas.values import Integer

POOL_ANNOTATION = "klamm/pool"
_KINDS = (
    "ClusterQueue",
    "LocalQueue",
    "Cohort",
    "ResourceFlavor",
    "Topology",
    "WorkloadPriorityClass",
)

Spec = TypeVar("Spec", bound=Part)


class _Head(Part):
    ignored: ClassVar = {"status"}

    api_version: Literal[
        "kueue.x-k8s.io/v1alpha1", "kueue.x-k8s.io/v1beta1", "kueue.x-k8s.io/v1beta2"
    ]
    kind: str
    metadata: Metadata = Field(default_factory=Metadata)


class Manifest(_Head, Generic[Spec]):
    spec: Spec


class WorkloadPriorityClass(_Head):
    ignored: ClassVar = {"description", "spec"}

    value: Integer


def definition_of_manifest(data: dict[str, Any]) -> Definition:
    """Raises `ValidationError`, with the manifest's own names for the fields."""
    data, kind = data | {"spec": data.get("spec") or {}}, data.get("kind")
    if kind not in _KINDS:
        refuse(f"must be one of {', '.join(_KINDS)}; Klamm cannot honour {kind or 'this'}", "kind")
    match kind:
        case "ClusterQueue":
            return _queue(Manifest[ClusterQueueSpec].model_validate(data))
        case "Cohort":
            cohort = Manifest[CohortSpec].model_validate(data)
            sharing = cohort.spec.fair_sharing
            fields = {
                "parent": cohort.spec.parent_name or None,
                "weight": sharing and sharing.weight,
            }
            return _made(Cohort, cohort, fields, cohort.spec.resource_groups)
        case "LocalQueue":
            local = Manifest[LocalQueueSpec].model_validate(data)
            name = local.metadata.qualified_name
            return _made(Alias, local, {"name": name, "queue": local.spec.cluster_queue})
        case "Topology":
            topology = Manifest[TopologySpec].model_validate(data)
            levels = [level.node_label for level in topology.spec.levels]
            return _made(NodeTopology, topology, {"levels": levels})
        case "WorkloadPriorityClass":
            named = WorkloadPriorityClass.model_validate(data)
            return _made(PriorityClass, named, {"value": named.value})
    return _flavor(Manifest[ResourceFlavorSpec].model_validate(data))


def _queue(manifest: Manifest[ClusterQueueSpec]) -> Definition:
    spec, is_old = manifest.spec, manifest.api_version.endswith("1")
    if is_old and spec.cohort_name:
        refuse(f"is called cohort in {manifest.api_version}", "spec", "cohortName")
    if not is_old and spec.cohort:
        refuse(f"is called cohortName in {manifest.api_version}", "spec", "cohort")
    preemption, fungibility = spec.preemption, spec.flavor_fungibility
    fields = {
        "cohort": spec.cohort or spec.cohort_name or None,
        "pool": manifest.metadata.annotations.get(POOL_ANNOTATION),
        "namespaces": spec.namespace_selector.names,
        "strategy": to_snake(spec.queueing_strategy),
        "when_can_borrow": _search_rule(fungibility.when_can_borrow, "borrow"),
        "when_can_preempt": _search_rule(fungibility.when_can_preempt, "preempt"),
        "weight": spec.fair_sharing.weight,
        "stop_policy": to_snake(spec.stop_policy),
        "preemption": {
            "within_queue": to_snake(preemption.within_cluster_queue),
            "reclaim_within_cohort": to_snake(preemption.reclaim_within_cohort),
            "borrow_within_cohort": {
                "policy": to_snake(preemption.borrow_within_cohort.policy),
                "max_priority_threshold": preemption.borrow_within_cohort.max_priority_threshold,
            },
        },
    }
    return _made(Queue, manifest, fields, spec.resource_groups)


def _search_rule(rule: str, stopping: str) -> str:
    return "try_next_flavor" if rule == "TryNextFlavor" else stopping


def _flavor(manifest: Manifest[ResourceFlavorSpec]) -> Definition:
    fields = {
        "pool": manifest.metadata.annotations.get(POOL_ANNOTATION),
        "node_labels": manifest.spec.node_labels,
        "node_taints": [dict(taint) for taint in manifest.spec.node_taints],
        "tolerations": [dict(toleration) for toleration in manifest.spec.tolerations],
        "topology": manifest.spec.topology_name,
    }
    return _made(Flavor, manifest, fields)


def _made(
    form: type[Definition],
    manifest: _Head,
    fields: dict[str, Any],
    groups: list[ResourceGroup] | None = None,
) -> Definition:
    if manifest.metadata.name is None:
        refuse("is required", "metadata", "name")
    flavors, places = [], []
    for g, group in enumerate(groups or ()):
        for f, flavor in enumerate(group.flavors):
            quota = {
                r.name: {
                    "nominal": r.nominal_quota,
                    "borrowing_limit": r.borrowing_limit,
                    "lending_limit": r.lending_limit,
                }
                for r in flavor.resources
            }
            flavors.append({"name": flavor.name, "quota": quota})
            places.append((("spec", "resourceGroups", g, "flavors", f), list(quota)))
    try:
        listed = {"flavors": flavors} if flavors else {}
        return form.model_validate({"name": manifest.metadata.name} | fields | listed)
    except ValidationError as error:
        problem = problems(error)[0]
        refuse(problem.cause, *_in_manifest(problem.path, places, manifest))


def _in_manifest(
    path: FieldPath, places: list[tuple[Any, list[str]]], manifest: _Head
) -> FieldPath:
    match path:
        case ("flavors", int(position), "quota", str(resource), str(field)):
            place, names = places[position]
            name = resource if resource in names else "nvidia.com/gpu"
            return (*place, "resources", names.index(name), to_camel(field))
        case ("flavors", int(position), *_):
            return tuple(places[position][0])
        case ("flavors",):
            return "spec", "resourceGroups"
        case ("name",):
            return "metadata", "name"
        case ("namespaces", *_):
            return "spec", "namespaceSelector"
        case ("weight",):
            return "spec", "fairSharing", "weight"
        case ("pool",):
            return "metadata", "annotations", POOL_ANNOTATION
        case ("cohort" | "parent" as field,) if (
            field == "parent" or manifest.api_version[-1] != "1"
        ):
            return "spec", f"{field}Name"
    return ("spec", *(part if isinstance(part, int) else to_camel(part) for part in path))
