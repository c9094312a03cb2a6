"""Attempts by range, sorted."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator

from klamm_schemas.private.messages import Span

Spans = tuple[Span, ...]


def indexes(spans: Spans) -> Iterator[int]:
    for first, last, _ in spans:
        yield from range(first, last + 1)


def take(spans: Spans, index: int) -> tuple[int, Spans]:
    """Returns the number of an index's attempt, which is one of the lowest, and the others."""
    position = 0
    while spans[position][1] < index:
        position += 1
    first, last, number = spans[position]
    below = ((first, index - 1, number),) if first < index else ()
    above = ((index + 1, last, number),) if index < last else ()
    return number, spans[:position] + below + above + spans[position + 1 :]


def split(spans: Spans, indexes: Iterable[int]) -> tuple[Spans, Spans]:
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
    return tuple(kept), tuple(taken)
