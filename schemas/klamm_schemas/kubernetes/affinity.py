"""A pod's node affinity. What it requires is honoured, and what it prefers is ignored."""

from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator
from pydantic.alias_generators import to_snake

from klamm_schemas.affinity import why_values_are_wrong
from klamm_schemas.forms import refuse
from klamm_schemas.kubernetes.base import Part
from klamm_schemas.limits import MAX_LABELS, MAX_RULES
from klamm_schemas.values import ShortText, Text


class Expression(Part):
    key: ShortText
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: list[Text] = Field(default_factory=list)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if cause := why_values_are_wrong(to_snake(self.operator), self.values):
            refuse(cause, "values")
        return self

    def as_requirement(self, label: str) -> dict[str, Any]:
        return {"key": label, "operator": to_snake(self.operator), "values": self.values}


class NameExpression(Expression):
    key: Literal["metadata.name"]


class NodeSelectorTerm(Part):
    match_expressions: list[Expression] = Field(default_factory=list, max_length=MAX_LABELS // 2)
    match_fields: list[NameExpression] = Field(default_factory=list, max_length=MAX_LABELS // 2)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.match_expressions or self.match_fields):
            refuse("matches no node, since it is empty")
        return self

    def as_term(self) -> dict[str, Any]:
        rules = [each.as_requirement(each.key) for each in self.match_expressions]
        rules += [each.as_requirement("kubernetes.io/hostname") for each in self.match_fields]
        return {"match": rules}


class NodeSelector(Part):
    node_selector_terms: list[NodeSelectorTerm] = Field(min_length=1, max_length=MAX_RULES)


class NodeAffinity(Part):
    ignored: ClassVar = {"preferredDuringSchedulingIgnoredDuringExecution"}

    required_during_scheduling_ignored_during_execution: NodeSelector | None = None

    @model_validator(mode="before")
    @classmethod
    def _drop_empty(cls, data: Any) -> Any:
        """As Helm prints a value that is not set."""
        return {k: v for k, v in data.items() if v != {}} if isinstance(data, dict) else data

    def as_terms(self) -> list[dict[str, Any]] | None:
        required = self.required_during_scheduling_ignored_during_execution
        return [term.as_term() for term in required.node_selector_terms] if required else None
