"""Sets of indexes in Kubernetes' notation, such as `0,2-4`."""

import re
from collections.abc import Iterable, Iterator

Interval = tuple[int, int]
"""The first and the last index, both included."""


def parse_index_set(text: str) -> list[Interval]:
    intervals: list[Interval] = []
    for part in text.split(","):
        match = re.fullmatch(r"\s*([0-9]{1,10})(?:\s*-\s*([0-9]{1,10}))?\s*", part)
        if match is None:
            raise ValueError(f"{part!r} is not an index or a range; write something like 0,2-4")
        first, last = int(match[1]), int(match[2] or match[1])
        if last < first or (intervals and first <= intervals[-1][1]):
            raise ValueError(f"indexes must rise from left to right, and {part!r} does not")
        intervals.append((first, last))
    return intervals


def intervals_of(bits: int, first: int = 0) -> Iterator[Interval]:
    """The runs of ones in a bitmap whose lowest bit stands for the index `first`."""
    for ones in re.finditer("1+", f"{bits:b}"[::-1]):
        yield first + ones.start(), first + ones.end() - 1


def format_index_set(intervals: Iterable[Interval]) -> str:
    """Print rising intervals, joining those that touch. Two neighbours print as `0,1`."""
    joined: list[Interval] = []
    for first, last in intervals:
        if joined and joined[-1][1] + 1 == first:
            first = joined.pop()[0]
        joined.append((first, last))
    return ",".join(_format_interval(first, last) for first, last in joined)


def _format_interval(first: int, last: int) -> str:
    if first == last:
        return str(first)
    if first + 1 == last:
        return f"{first},{last}"
    return f"{first}-{last}"
