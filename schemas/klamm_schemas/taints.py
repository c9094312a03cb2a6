"""Taints keep attempts off a node, unless their job tolerates them. The rules are Kubernetes'."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from klamm_schemas.forms import Form, refuse
from klamm_schemas.limits import MAX_LABELS
from klamm_schemas.values import ShortText

Effect = Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]

Taints = tuple[tuple[str, str, str], ...]
"""Each a key, a value and an effect."""
Tolerations = tuple[tuple[str | None, str | None, str | None], ...]
"""The same, where a null matches anything."""


class Taint(Form):
    key: Annotated[ShortText, Field(min_length=1)]
    """What a toleration names."""
    value: ShortText = ""
    """What a toleration with `Equal` must match."""
    effect: Effect = "NoSchedule"
    """A `PreferNoSchedule` node is used last. `NoExecute` acts as `NoSchedule`, and stops nothing
    that runs."""


class Toleration(Form):
    key: ShortText = ""
    """The taint's key. An empty one, with `Exists`, matches every taint."""
    operator: Literal["Equal", "Exists"] = "Equal"
    """`Equal` compares the value too, and `Exists` does not."""
    value: ShortText = ""
    """The taint's value."""
    effect: Effect | Literal[""] = ""
    """The taint's effect. An empty one matches every effect."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.operator == "Exists" and self.value:
            refuse("must be left out when the operator is Exists", "value")
        if self.operator == "Equal" and not self.key:
            refuse("is required, unless the operator is Exists", "key")
        return self


def _spelt_out(value: Any) -> Any:
    """Also takes `key=value:Effect`, alone, in a list or joined by commas."""
    if isinstance(value, str):
        value = [item.strip() for item in value.split(",") if item.strip()]
    if not isinstance(value, list):
        return value
    return [_fields(item) if isinstance(item, str) else item for item in value]


def _fields(text: str) -> dict[str, str | None]:
    pair, _, effect = text.partition(":")
    key, _, value = pair.partition("=")
    return {"key": key, "value": value, "effect": effect or None}


TaintList = Annotated[
    list[Taint],
    Field(max_length=MAX_LABELS),
    BeforeValidator(_spelt_out, json_schema_input_type=list[Taint | str] | str),
]
TolerationList = Annotated[
    list[Toleration],
    Field(max_length=MAX_LABELS),
    BeforeValidator(_spelt_out, json_schema_input_type=list[Toleration | str] | str),
]


def to_taints(taints: Iterable[Taint]) -> Taints:
    return tuple((taint.key, taint.value, taint.effect) for taint in taints)


def to_tolerations(tolerations: Iterable[Toleration]) -> Tolerations:
    found = {
        (t.key or None, t.value if t.operator == "Equal" else None, t.effect or None)
        for t in tolerations
    }
    return tuple(sorted(found, key=str))


def format_taint(taint: tuple[str, str, str]) -> str:
    key, value, effect = taint
    return f"{key}={value}:{effect}" if value else f"{key}:{effect}"


def untolerated(taints: Taints, tolerations: Tolerations) -> Iterator[tuple[str, str, str]]:
    for taint in taints:
        if not any(
            all(wanted in (None, part) for wanted, part in zip(toleration, taint, strict=True))
            for toleration in tolerations
        ):
            yield taint


def barring_taint(taints: Taints, tolerations: Tolerations) -> str | None:
    """The first that is more than a preference, and is not tolerated."""
    barring = (t for t in untolerated(taints, tolerations) if t[2] != "PreferNoSchedule")
    return next(map(format_taint, barring), None)
