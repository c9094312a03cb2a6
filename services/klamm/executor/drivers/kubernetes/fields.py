"""Gives the fields of a job's `pod`, whose scalars are all text, the types that the API wants."""

import re
from functools import cache
from typing import Any

from kubernetes_asyncio.client import models

from klamm_schemas.forms import suggestion

_LIST = re.compile(r"list\[(.*)\]", re.IGNORECASE)
_MAP = re.compile(r"dict[\[(]str, (.*)[\])]", re.IGNORECASE)
_INTEGER = re.compile(r"-?[0-9]{1,19}")
_OCTAL = re.compile(r"0o?[0-7]{1,19}")


class InvalidPodError(Exception):
    """No pod can be made of the job here."""


def typed(value: Any, kind: str, path: str) -> Any:
    """`kind` is as the client library names it. A field that it does not know is refused."""
    if inner := _LIST.fullmatch(kind):
        _expect(isinstance(value, list), "a list", path)
        return [typed(item, inner[1], f"{path}[{n}]") for n, item in enumerate(value)]
    if inner := _MAP.fullmatch(kind):
        _expect(isinstance(value, dict), "a mapping", path)
        return {name: typed(item, inner[1], f"{path}.{name}") for name, item in value.items()}
    if kind.startswith("V1"):
        _expect(isinstance(value, dict), "a mapping", path)
        kinds = _fields_of(kind)
        if unknown := value.keys() - kinds.keys():
            name = unknown.pop()
            raise InvalidPodError(f"{path}.{name} is an unknown field{suggestion(name, kinds)}")
        return {name: typed(item, kinds[name], f"{path}.{name}") for name, item in value.items()}
    _expect(isinstance(value, str), "a single value", path)
    return _scalar(value, kind, path)


def _scalar(text: str, kind: str, path: str) -> object:
    if kind == "bool":
        _expect(text.lower() in ("true", "false"), "true or false", path)
        return text.lower() == "true"
    if kind == "int":
        # As kubectl reads a file's mode.
        if _OCTAL.fullmatch(text):
            return int(text, 8)
        _expect(bool(_INTEGER.fullmatch(text)), "a whole number", path)
    # An `object` is a port's number or its name.
    return int(text) if kind in ("int", "object") and _INTEGER.fullmatch(text) else text


@cache
def _fields_of(kind: str) -> dict[str, str]:
    model = getattr(models, kind)
    return {model.attribute_map[name]: own for name, own in model.openapi_types.items()}


def _expect(is_so: bool, what: str, path: str) -> None:
    if not is_so:
        raise InvalidPodError(f"{path} must be {what}")
