"""Sorted lists of attempts by range."""

from bisect import bisect_left
from collections.abc import Iterable

from klamm_schemas.private.messages import Span


def take_first(spans: list[Span]) -> tuple[int, int]:
    """Remove the attempt with the lowest index. Returns its index and number."""
    first, last, number = spans[0]
    if first == last:
        del spans[0]
    else:
        spans[0] = (first + 1, last, number)
    return first, number


def split(spans: list[Span], indexes: Iterable[int]) -> tuple[list[Span], list[Span]]:
    """Returns the attempts at other indexes, and those at these."""
    wanted = sorted(indexes)
    kept: list[Span] = []
    taken: list[Span] = []
    for first, last, number in spans:
        for index in wanted[bisect_left(wanted, first) : bisect_left(wanted, last + 1)]:
            if first < index:
                kept.append((first, index - 1, number))
            taken.append((index, index, number))
            first = index + 1
        if first <= last:
            kept.append((first, last, number))
    return kept, taken
