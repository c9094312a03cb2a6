"""The types of single fields in what users write.

Readers hand numbers over as the text that was typed, so an id of `007` or `1.10` survives, and
each field decides here what that text means.
"""

import re
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, PlainValidator

from klamm_schemas.durations import (
    format_duration,
    format_instant,
    parse_duration,
    parse_instant,
    to_epoch_ms,
)
from klamm_schemas.forms import refuse
from klamm_schemas.limits import MAX_GPUS, MAX_INTEGER, MAX_LABEL_LENGTH, MAX_LABELS
from klamm_schemas.names import as_name, as_text, as_user
from klamm_schemas.quantities import format_milli, parse_quantity, to_milli

T = TypeVar("T")

_RESOURCE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_./-]{0,199}")


def as_pairs(value: object) -> object:
    """Reads text such as `cpu=8,gpu=1`. Anything else is passed through."""
    if not isinstance(value, str):
        return value
    pairs = [item.strip().partition("=") for item in value.split(",") if item.strip()]
    if not all(equals for _, equals, _ in pairs):
        raise ValueError(f"{value!r} is not a list of pairs; write name=value,name=value")
    return {name.strip(): text.strip() for name, _, text in pairs}


def _as_variable(value: object) -> str:
    name = as_text(value)
    if not name or "=" in name:
        raise ValueError(f"{name!r} cannot name an environment variable")
    return name


def _as_resource_name(value: object) -> str:
    name = as_text(value)
    if not _RESOURCE_NAME.fullmatch(name):
        raise ValueError(f"{name!r} cannot name a resource; use letters, digits and _ . / -")
    return name


def _as_duration(value: object) -> timedelta:
    return value if isinstance(value, timedelta) else parse_duration(as_text(value))


def _as_instant(value: object) -> datetime:
    return parse_instant(value.isoformat() if isinstance(value, datetime) else as_text(value))


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("must be a whole number, not true or false")
    return value


def unalias_gpu(resources: dict[str, T]) -> dict[str, T]:
    if "nvidia.com/gpu" not in resources:
        return resources
    if "gpu" in resources:
        raise ValueError("names both gpu and nvidia.com/gpu, which are the same resource")
    return {"gpu" if name == "nvidia.com/gpu" else name: v for name, v in resources.items()}


def check_gpus(resources: dict[str, Decimal]) -> None:
    """Of a form's field `resources`, which says what one attempt needs."""
    gpus = resources.get("gpu", 0)
    if gpus > MAX_GPUS or (gpus > 1 and gpus % 1):
        cause = f"must be a fraction of one device, or a whole number up to {MAX_GPUS}"
        refuse(cause, "resources", "gpu")


def _text_field(reader: Any) -> BeforeValidator:
    return BeforeValidator(reader, json_schema_input_type=str | float | bool)


Text = Annotated[str, _text_field(as_text)]
Name = Annotated[str, _text_field(as_name)]
User = Annotated[str, _text_field(as_user)]
Variable = Annotated[str, BeforeValidator(_as_variable)]
ResourceName = Annotated[str, BeforeValidator(_as_resource_name)]
ShortText = Annotated[str, Field(max_length=MAX_LABEL_LENGTH), _text_field(as_text)]
Labels = Annotated[dict[ShortText, ShortText], Field(max_length=MAX_LABELS)]

Integer = Annotated[int, Field(ge=-MAX_INTEGER, le=MAX_INTEGER), BeforeValidator(_not_boolean)]
Count = Annotated[int, Field(ge=0, le=MAX_INTEGER), BeforeValidator(_not_boolean)]

Duration = Annotated[
    timedelta,
    PlainValidator(_as_duration, json_schema_input_type=str | float),
    PlainSerializer(format_duration, return_type=str),
]
Instant = Annotated[
    datetime,
    PlainValidator(_as_instant, json_schema_input_type=str),
    PlainSerializer(lambda v: format_instant(to_epoch_ms(v)), return_type=str),
]
Quantity = Annotated[
    Decimal,
    PlainValidator(lambda v: parse_quantity(as_text(v)), json_schema_input_type=str | float),
    PlainSerializer(lambda v: format_milli(to_milli(v)), return_type=str),
]
Resources = Annotated[dict[ResourceName, Quantity], AfterValidator(unalias_gpu)]
