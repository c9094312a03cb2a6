"""Turns Klamm's dataclasses into JSON and back."""

from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError
from pydantic_core import SchemaSerializer

T = TypeVar("T")


class FormatError(ValueError):
    """A stored record is not one that this release can read."""


@cache
def adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


_serializers: dict[type, SchemaSerializer] = {}


def encode(value: object, *, exclude_defaults: bool = False) -> bytes:
    kind: type = type(value)
    if kind not in _serializers:
        _serializers[kind] = SchemaSerializer(adapter(kind).core_schema)
    return _serializers[kind].to_json(value, exclude_defaults=exclude_defaults)


def decode(kind: type[T], data: bytes | str) -> T:
    try:
        value: T = adapter(kind).validator.validate_json(data)  # type: ignore[arg-type]
    except ValidationError as error:
        first = error.errors()[0]
        if first["loc"] == ("version",):
            raise FormatError(
                f"a {kind.__name__} has format version {first['input']!r}, which this release "
                "does not know; upgrade Klamm"
            ) from None
        field = ".".join(map(str, first["loc"]))
        raise FormatError(f"a {kind.__name__} cannot be read: {field}: {first['msg']}") from None
    return value
