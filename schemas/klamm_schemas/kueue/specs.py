"""The `spec` of each kind."""

from decimal import Decimal
from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from klamm_schemas.forms import refuse
from klamm_schemas.kubernetes import base
from klamm_schemas.kubernetes.pod import PodToleration
from klamm_schemas.taints import Taint
from klamm_schemas.values import Integer, Labels, Name, Quantity, ResourceName, ShortText, Text

_NAMESPACE_NAME = "kubernetes.io/metadata.name"
_EVEN_WEIGHT = ({"weight": 1}, {"weight": "1"})


class Part(base.Part):
    refusal: ClassVar = "changes which jobs are admitted, and Klamm cannot honour it"


class ResourceQuota(Part):
    name: ResourceName
    nominal_quota: Quantity
    borrowing_limit: Quantity | None = None
    lending_limit: Quantity | None = None


class FlavorQuotas(Part):
    name: Name
    resources: list[ResourceQuota]


class ResourceGroup(Part):
    covered_resources: list[ResourceName] = Field(min_length=1)
    flavors: list[FlavorQuotas] = Field(min_length=1)

    @model_validator(mode="after")
    def _check(self) -> Self:
        covered = sorted(set(self.covered_resources))
        for position, flavor in enumerate(self.flavors):
            if sorted(resource.name for resource in flavor.resources) != covered:
                cause = f"must list each of the coveredResources once: {', '.join(covered)}"
                refuse(cause, "flavors", position, "resources")
        return self


class _WithQuota(Part):
    resource_groups: list[ResourceGroup] = Field(default_factory=list)

    @model_validator(mode="after")
    def _check_groups(self) -> Self:
        seen: set[str] = set()
        for position, group in enumerate(self.resource_groups):
            for name in sorted(seen.intersection(group.covered_resources)):
                cause = f"{name} is covered by an earlier group"
                refuse(cause, "resourceGroups", position, "coveredResources")
            seen.update(group.covered_resources)
        return self


class BorrowWithinCohort(Part):
    policy: Literal["Never", "LowerPriority"] = "Never"
    max_priority_threshold: Integer | None = None


class Preemption(Part):
    within_cluster_queue: Literal["Never", "LowerPriority", "LowerOrNewerEqualPriority"] = "Never"
    reclaim_within_cohort: Literal["Never", "LowerPriority", "Any"] = "Never"
    borrow_within_cohort: BorrowWithinCohort = Field(default_factory=BorrowWithinCohort)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.borrow_within_cohort.policy != "Never" and self.reclaim_within_cohort == "Never":
            refuse("needs reclaimWithinCohort", "borrowWithinCohort")
        return self


class Fungibility(Part):
    refused: ClassVar = {"preference": ("BorrowingOverPreemption",)}

    when_can_borrow: Literal["Borrow", "MayStopSearch", "TryNextFlavor"] = "MayStopSearch"
    when_can_preempt: Literal["Preempt", "MayStopSearch", "TryNextFlavor"] = "TryNextFlavor"


class FairSharing(Part):
    weight: Quantity = Decimal(1)


class NameExpression(Part):
    key: Text
    operator: Text
    values: list[Name] = Field(default_factory=list)


class NamespaceSelector(Part):
    match_labels: dict[Text, Text] = Field(default_factory=dict)
    match_expressions: list[NameExpression] = Field(default_factory=list)

    @property
    def names(self) -> list[str] | None:
        """None stands for all."""
        lists = [[name] for name in self.match_labels.values()]
        lists += [expression.values for expression in self.match_expressions]
        return sorted(set.intersection(*map(set, lists))) if lists else None

    @model_validator(mode="after")
    def _check(self) -> Self:
        cause = f"Klamm knows only a namespace's name, so select by {_NAMESPACE_NAME}"
        for label in sorted(self.match_labels.keys() - {_NAMESPACE_NAME}):
            refuse(cause, "matchLabels", label)
        for position, expression in enumerate(self.match_expressions):
            if (expression.key, expression.operator) != (_NAMESPACE_NAME, "In"):
                refuse(f"{cause}, with In", "matchExpressions", position)
        if self.names == []:
            refuse("matches no namespace")
        return self


class ClusterQueueSpec(_WithQuota):
    refused: ClassVar = {
        "admissionChecks": (),
        "admissionChecksStrategy": (),
        "admissionScope": ({"admissionMode": "NoAdmissionFairSharing"},),
        "concurrentAdmissionPolicy": (),
    }

    namespace_selector: NamespaceSelector = Field(default_factory=NamespaceSelector)
    cohort: Text = ""
    cohort_name: Text = ""
    queueing_strategy: Literal["BestEffortFIFO", "StrictFIFO"] = "BestEffortFIFO"
    flavor_fungibility: Fungibility = Field(default_factory=Fungibility)
    preemption: Preemption = Field(default_factory=Preemption)
    stop_policy: Literal["None", "Hold", "HoldAndDrain"] = "None"
    fair_sharing: FairSharing = Field(default_factory=FairSharing)


class CohortSpec(_WithQuota):
    parent_name: Text = ""
    fair_sharing: FairSharing | None = None


class LocalQueueSpec(Part):
    refused: ClassVar = {"fairSharing": _EVEN_WEIGHT, "stopPolicy": ("None",)}

    cluster_queue: Name


class NodeTaint(Part, Taint):
    ignored: ClassVar = {"timeAdded"}


class ResourceFlavorSpec(Part):
    node_labels: Labels = Field(default_factory=dict)
    node_taints: list[NodeTaint] = Field(default_factory=list)
    tolerations: list[PodToleration] = Field(default_factory=list)
    topology_name: Name | None = None


class TopologyLevel(Part):
    node_label: ShortText


class TopologySpec(Part):
    levels: list[TopologyLevel]
