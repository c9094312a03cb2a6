"""Rules on a node's labels that say more than `node_selector` can, as in Kubernetes."""

import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from klamm_schemas.forms import Form, refuse
from klamm_schemas.limits import MAX_LABELS
from klamm_schemas.values import ShortText, Text

Operator = Literal["in", "not_in", "exists", "does_not_exist", "gt", "lt"]

_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


class NodeRequirement(Form):
    """A rule on one label."""

    key: ShortText
    """The label."""
    operator: Operator = "in"
    """`gt` and `lt` compare whole numbers. `not_in` also holds if the node lacks the label."""
    values: list[Text] = Field(default_factory=list)
    """What the label's value is compared with."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if cause := why_values_are_wrong(self.operator, self.values):
            refuse(cause, "values")
        return self


class NodeTerm(Form):
    """One kind of node that will do."""

    match: Annotated[list[NodeRequirement], Field(min_length=1, max_length=MAX_LABELS)]
    """A node must meet all of these."""


def why_values_are_wrong(operator: str, values: list[str]) -> str | None:
    if operator in ("exists", "does_not_exist"):
        return "must be left out with this operator" if values else None
    if operator in ("gt", "lt") and not (len(values) == 1 and _INTEGER.fullmatch(values[0])):
        return "must be one whole number"
    return None if values else "is required with this operator"


class Requirement(NamedTuple):
    """A `NodeRequirement` in its normal form."""

    key: str
    operator: Operator
    values: tuple[str, ...]

    def __str__(self) -> str:
        return " ".join(filter(None, (self.key, self.operator, ",".join(self.values))))

    def is_met(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        if self.operator in ("in", "not_in"):
            return (value in self.values) == (self.operator == "in")
        if self.operator in ("exists", "does_not_exist"):
            return (value is not None) == (self.operator == "exists")
        if value is None or not _INTEGER.fullmatch(value):
            return False
        bound = int(self.values[0])
        return int(value) > bound if self.operator == "gt" else int(value) < bound


Affinity = tuple[tuple[Requirement, ...], ...]
"""A node must meet all the requirements of any one term."""


def to_affinity(terms: Iterable[NodeTerm]) -> Affinity:
    return tuple(sorted({tuple(sorted(set(map(_normal, term.match)))) for term in terms}))


def _normal(rule: NodeRequirement) -> Requirement:
    return Requirement(rule.key, rule.operator, tuple(sorted(set(rule.values))))
