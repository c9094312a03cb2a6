"""Kubernetes' resource quantities. Services count them in thousandths, as whole numbers."""

import math
import re
from collections.abc import Mapping
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache

_BINARY = {f"{letter}i": 1024**power for power, letter in enumerate("KMGTPE", start=1)}
_DECIMAL = {letter: 1000**power for power, letter in enumerate("kMGTPE", start=1)}
_SMALL = {letter: Fraction(1, 1000**power) for power, letter in enumerate("mun", start=1)}
_SUFFIXES: dict[str, int | Fraction] = {"": 1, **_BINARY, **_DECIMAL, **_SMALL}
_QUANTITY = re.compile(
    r"\+?((?:[0-9]{1,22}(?:\.[0-9]{0,20})?|\.[0-9]{1,20})(?:[eE][+-]?[0-9]{1,2})?) ?([A-Za-z]*)"
)


@lru_cache(maxsize=1024)
def parse_quantity(text: str) -> Decimal:
    """Read `2`, `500m` or `1Gi`, rounding up to a thousandth as Kubernetes does."""
    match = _QUANTITY.fullmatch(text.strip())
    if match is None or match[2] not in _SUFFIXES:
        raise ValueError(
            f"{text!r} is not a quantity; write a number that is not negative, "
            "such as 2, 0.5, 500m, 128M or 1Gi"
        )
    milli = math.ceil(Fraction(match[1]) * _SUFFIXES[match[2]] * 1000)
    if milli >= 2**63 * 1000:
        raise ValueError(f"{text!r} is too large")
    return Decimal(milli) / 1000


def to_milli(quantity: Decimal) -> int:
    return int(quantity * 1000)


def to_amounts(
    resources: Mapping[str, Decimal], defaults_milli: Mapping[str, int] | None = None
) -> tuple[tuple[str, int], ...]:
    """In thousandths, sorted by name, and without those of which there is none."""
    amounts = {**(defaults_milli or {}), **{n: to_milli(q) for n, q in resources.items()}}
    return tuple(sorted(item for item in amounts.items() if item[1]))


def format_milli(milli: int) -> str:
    whole, fraction = divmod(milli, 1000)
    if fraction:
        return f"{milli}m"
    if whole >= 1_000_000:
        for suffixes in (_BINARY, _DECIMAL):
            for suffix, size in reversed(suffixes.items()):
                if whole % size == 0:
                    return f"{whole // size}{suffix}"
    return str(whole)
