"""A manifest's `spec`, refused where the API server would refuse it, under the same field."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from klamm_schemas.forms import refuse
from klamm_schemas.job import SuccessRule
from klamm_schemas.kubernetes.base import CANNOT_HONOUR, Part
from klamm_schemas.kubernetes.pod import PodTemplate
from klamm_schemas.limits import MAX_COMPLETIONS, MAX_RULES
from klamm_schemas.values import Count, Integer, Text

_LARGE = 100_000
_ADVICE = " in a manifest; a job in Klamm's own form has no such limit"
_SUCCESS_FIELDS = ("succeededIndexes", "succeededCount")


class OnExitCodes(Part):
    container_name: Text | None = None
    operator: Literal["In", "NotIn"]
    values: list[Integer] = Field(min_length=1, max_length=255)

    @model_validator(mode="after")
    def _check(self) -> Self:
        for position, value in enumerate(self.values):
            if value == 0 and self.operator == "In":
                refuse("0 is success, so no failure can match it", "values", position)
            if value in self.values[:position]:
                refuse(f"{value} is given twice", "values", position)
        if self.values != sorted(self.values):
            refuse("must be in rising order", "values")
        return self


class OnPodCondition(Part):
    type: Text
    status: Literal["True", "False", "Unknown"] = "True"


class PodFailureRule(Part):
    action: Literal["FailJob", "FailIndex", "Ignore", "Count"]
    on_exit_codes: OnExitCodes | None = None
    on_pod_conditions: list[OnPodCondition] = Field(default_factory=list)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.on_exit_codes) == bool(self.on_pod_conditions):
            refuse("needs either onExitCodes or onPodConditions")
        # Klamm never counts a lost or preempted attempt, which is what this one rule asks for.
        for position, condition in enumerate(self.on_pod_conditions):
            if (self.action, condition.type, condition.status) != _IGNORE_DISRUPTION:
                refuse(CANNOT_HONOUR, "onPodConditions", position)
        return self


_IGNORE_DISRUPTION = ("Ignore", "DisruptionTarget", "True")


class PodFailurePolicy(Part):
    rules: list[PodFailureRule] = Field(default_factory=list, max_length=MAX_RULES)


class SuccessPolicyRule(Part):
    succeeded_indexes: Text | None = None
    succeeded_count: Annotated[Count, Field(ge=1)] | None = None


class SuccessPolicy(Part):
    rules: list[SuccessPolicyRule] = Field(min_length=1, max_length=MAX_RULES)


class JobSpec(Part):
    ignored: ClassVar = {"manualSelector", "selector"}
    refused: ClassVar = {"managedBy": ("kubernetes.io/job-controller",)}

    template: PodTemplate
    completion_mode: Literal["Indexed", "NonIndexed"] = "NonIndexed"
    completions: Annotated[Count, Field(le=MAX_COMPLETIONS)] | None = None
    parallelism: Annotated[Count, Field(le=MAX_COMPLETIONS)] | None = None
    suspend: bool = False
    active_deadline_seconds: Count | None = None
    ttl_seconds_after_finished: Count | None = None
    backoff_limit: Count | None = None
    backoff_limit_per_index: Count | None = None
    max_failed_indexes: Count | None = None
    pod_failure_policy: PodFailurePolicy | None = None
    success_policy: SuccessPolicy | None = None
    pod_replacement_policy: Literal["Failed", "TerminatingOrFailed"] | None = None
    """An index never has two live attempts, which satisfies both."""

    @property
    def is_work_queue(self) -> bool:
        return self.completions is None and self.parallelism is not None

    @property
    def width(self) -> int:
        """The parallelism, with its default."""
        return 1 if self.parallelism is None else self.parallelism

    @property
    def index_count(self) -> int:
        return max(1, self.parallelism or 0) if self.completions is None else self.completions

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.max_failed_indexes is not None and self.backoff_limit_per_index is None:
            refuse("is required with maxFailedIndexes", "backoffLimitPerIndex")
        if self.completion_mode == "NonIndexed":
            if self.backoff_limit_per_index is not None:
                refuse("needs completionMode: Indexed", "backoffLimitPerIndex")
            if self.success_policy:
                refuse("needs completionMode: Indexed", "successPolicy")
        elif self.is_work_queue:
            refuse("is required with completionMode: Indexed", "completions")
        if (self.max_failed_indexes or 0) > self.index_count:
            refuse("is more than completions", "maxFailedIndexes")
        if self.completion_mode == "Indexed":
            self._check_sizes()
        if self.pod_failure_policy:
            self._check_failure_policy(self.pod_failure_policy)
        success_rules = self.success_policy.rules if self.success_policy else []
        for position, rule in enumerate(success_rules):
            path = ("successPolicy", "rules", position)
            SuccessRule(**dict(rule)).check(self.index_count, path, _SUCCESS_FIELDS)
        return self

    def _check_sizes(self) -> None:
        is_huge = self.backoff_limit_per_index is not None and self.index_count > _LARGE
        if is_huge and self.max_failed_indexes is None:
            refuse(f"is required above {_LARGE} completions{_ADVICE}", "maxFailedIndexes")
        most = _LARGE // 10 if is_huge else _LARGE
        sizes = {"parallelism": self.parallelism, "maxFailedIndexes": self.max_failed_indexes}
        for field, size in sizes.items():
            if (size or 0) > most:
                refuse(f"must be at most {most}{_ADVICE}", field)

    def _check_failure_policy(self, policy: PodFailurePolicy) -> None:
        if self.pod_replacement_policy == "TerminatingOrFailed":
            refuse("must be Failed with a podFailurePolicy", "podReplacementPolicy")
        pod = self.template.spec
        if pod.restart_policy != "Never":
            refuse("must be Never with a podFailurePolicy", "template", "spec", "restartPolicy")
        for position, rule in enumerate(policy.rules):
            path = ("podFailurePolicy", "rules", position)
            if rule.action == "FailIndex" and self.backoff_limit_per_index is None:
                refuse("FailIndex needs backoffLimitPerIndex", *path, "action")
            name = rule.on_exit_codes and rule.on_exit_codes.container_name
            if name is not None and [name] != [container.name for container in pod.containers]:
                cause = "must name the pod's only container, since an attempt has one exit code"
                refuse(cause, *path, "onExitCodes", "containerName")
