"""Jobs come in thousands of a kind, and can all point at one copy of what they have in common."""

from collections.abc import Hashable
from typing import Any, TypeVar

T = TypeVar("T", bound=Hashable)

_MOST_REMEMBERED = 16_384

_copies: dict[Any, Any] = {}


def interned(value: T) -> T:
    if len(_copies) > _MOST_REMEMBERED:
        _copies.clear()
    copy: T = _copies.setdefault(value, value)
    return copy
