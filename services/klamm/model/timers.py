"""Names in the order of the times at which they are due."""

from sortedcontainers import SortedList


class Timers:
    def __init__(self) -> None:
        self._times_ms: dict[str, int] = {}
        self._in_order: SortedList[tuple[int, str]] = SortedList()

    @property
    def next_ms(self) -> int | None:
        return self._in_order[0][0] if self._in_order else None

    def first_due(self, now_ms: int) -> tuple[int, str] | None:
        """Its time and its name. It stays until it is set anew."""
        is_due = self._in_order and self._in_order[0][0] <= now_ms
        return self._in_order[0] if is_due else None

    def set(self, name: str, at_ms: int | None) -> None:
        """None removes it."""
        if name in self._times_ms:
            self._in_order.remove((self._times_ms.pop(name), name))
        if at_ms is not None:
            self._times_ms[name] = at_ms
            self._in_order.add((at_ms, name))
