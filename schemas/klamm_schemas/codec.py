"""Turns Klamm's structs and dataclasses into JSON and back."""

from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec import DecodeError, Raw, Struct, field, json, structs

T = TypeVar("T")

if TYPE_CHECKING:
    from klamm_schemas.queue import Definition as AnyDefinition
else:
    # msgspec takes no union of types that it does not know, but it takes their base.
    from klamm_schemas.forms import Form as AnyDefinition

__all__ = [
    "AnyDefinition",
    "FormatError",
    "decode",
    "encode",
    "encode_changes",
    "own_version",
    "shared_changes",
]

_VERSION = 1


class FormatError(ValueError):
    """A stored record is not one that this release can read."""


class _Versioned(Struct):
    """What a record of any release has."""

    version: int


def own_version() -> Any:
    """The default of `version` in a struct with `omit_defaults`, which writes what a factory makes.

    The records that every job has leave their defaults out, so no default of theirs may change.
    """
    return field(default_factory=lambda: _VERSION)


def _write_form(form: Any) -> Any:
    # Not `isinstance`, which would load the definitions' models.
    if hasattr(form, "as_record"):
        return form.as_record()
    return Raw(form.model_dump_json())


def _read_definition(_: type, data: Any) -> AnyDefinition:
    # Only now, so that a client does not pay for loading their models.
    from klamm_schemas.queue import FORMS

    if not isinstance(data, dict) or str(data.get("type")) not in FORMS:
        raise ValueError("is no queue and no other definition")
    return FORMS[data["type"]].from_record(data)


encode = json.Encoder(enc_hook=_write_form).encode


def encode_changes(value: Struct) -> bytes:
    """Without the fields that equal their defaults, at any depth."""
    return encode(_changes(value))


def _changes(value: Struct) -> dict[str, Any]:
    pairs = zip(_defaults(type(value)), structs.astuple(value), strict=True)
    changes = {name: own for (name, default), own in pairs if own != default}
    for name, own in changes.items():
        if isinstance(own, Struct):
            changes[name] = _changes(own)
        elif type(own) in (tuple, list) and own and isinstance(own[0], Struct):
            changes[name] = [_changes(item) for item in own]
    return changes


@lru_cache(maxsize=1024)
def shared_changes(value: Struct) -> Raw:
    """`encode_changes` of a struct that many jobs have in common."""
    return Raw(encode_changes(value))


@cache
def _defaults(kind: type[Struct]) -> list[tuple[str, object]]:
    defaults = []
    for each in structs.fields(kind):
        default = each.default_factory() if callable(each.default_factory) else each.default
        defaults.append((each.encode_name, default))
    return defaults


@cache
def _decoder(kind: Any) -> "json.Decoder[Any]":
    return json.Decoder(kind, dec_hook=_read_definition)


def decode(kind: type[T], data: bytes | str) -> T:
    try:
        value: T = _decoder(kind).decode(data)  # type: ignore[arg-type]
    except (DecodeError, UnicodeError, RecursionError) as error:
        name = getattr(kind, "__name__", "message")
        version = _version_of(data) if hasattr(kind, "version") else None
        if version not in (None, _VERSION):
            raise FormatError(
                f"a {name} has format version {version}, which this release "
                "does not know; upgrade Klamm"
            ) from None
        raise FormatError(f"a {name} cannot be read: {error}") from None
    return value


def _version_of(data: bytes | str) -> int | None:
    try:
        return json.decode(data, type=_Versioned).version
    except (DecodeError, UnicodeError, RecursionError):
        return None
