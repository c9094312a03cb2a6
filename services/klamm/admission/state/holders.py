"""The jobs that have slots in a tree's borrowing queues, in the order in which they are preempted.

Each queue keeps its own holders sorted, and the queues are sorted by the first of them. So a search
that finds its victims early looks at a few queues, however many the tree has.
"""

import heapq
from collections.abc import Callable, Iterator
from typing import NamedTuple

from sortedcontainers import SortedList

from klamm.admission.state.ranks import Seniority


class _Cursor(NamedTuple):
    holder: Seniority
    queue: str
    position: int = 0


class BorrowingHolders:
    def __init__(self, may_borrow: Callable[[str], bool]) -> None:
        self._may_borrow = may_borrow
        self._by_queue: dict[str, SortedList[Seniority]] = {}
        self._changed: set[str] = set()
        self._firsts: SortedList[_Cursor] = SortedList()
        self._first_of: dict[str, _Cursor] = {}

    def note_change(self, queue: str, holders: SortedList[Seniority]) -> None:
        """The queue is sorted in only at the next search, since most trees never have one."""
        self._by_queue[queue] = holders
        self._changed.add(queue)

    def in_order(
        self, is_wanted: Callable[[str], bool], highest_priority: float
    ) -> Iterator[tuple[str, str]]:
        """The queue and uid of each holder of the wanted queues, up to this priority."""
        self._sort_changed()
        begun: list[_Cursor] = []
        for first in self._firsts:
            if first.holder.priority > highest_priority:
                break
            while begun and begun[0] < first:
                yield self._take_next(begun, highest_priority)
            if is_wanted(first.queue):
                heapq.heappush(begun, first)
        while begun:
            yield self._take_next(begun, highest_priority)

    def _take_next(self, begun: list[_Cursor], highest_priority: float) -> tuple[str, str]:
        holder, queue, position = heapq.heappop(begun)
        holders, position = self._by_queue[queue], position + 1
        if position < len(holders) and holders[position].priority <= highest_priority:
            heapq.heappush(begun, _Cursor(holders[position], queue, position))
        return queue, holder.uid

    def _sort_changed(self) -> None:
        while self._changed:
            queue = self._changed.pop()
            if outdated := self._first_of.pop(queue, None):
                self._firsts.remove(outdated)
            holders = self._by_queue[queue]
            if holders and self._may_borrow(queue):
                self._first_of[queue] = _Cursor(holders[0], queue)
                self._firsts.add(self._first_of[queue])
