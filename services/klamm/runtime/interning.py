"""Jobs come in thousands of a kind, and can all point at one copy of what they have in common."""

from collections.abc import Hashable
from typing import Any, TypeVar

T = TypeVar("T", bound=Hashable)

_MOST_REMEMBERED = 16_384

_copies: dict[Any, Any] = {}


def interned(value: T) -> T:
    copy: T | None = _copies.get(value)
    if copy is not None:
        return copy
    if len(_copies) > _MOST_REMEMBERED:
        _copies.clear()
    _copies[value] = value
    return value
