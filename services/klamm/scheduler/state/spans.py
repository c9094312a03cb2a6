"""Sorted lists of attempts by range."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator

from klamm_schemas.private.messages import Span


def indexes(spans: list[Span]) -> Iterator[int]:
    for first, last, _ in spans:
        yield from range(first, last + 1)


def take(spans: list[Span], index: int) -> int:
    """Remove the attempt of an index, which is one of the lowest. Returns its number."""
    position = 0
    while spans[position][1] < index:
        position += 1
    first, last, number = spans.pop(position)
    if index < last:
        spans.insert(position, (index + 1, last, number))
    if first < index:
        spans.insert(position, (first, index - 1, number))
    return number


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
