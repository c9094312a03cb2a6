"""Spaces out small transactions once they take much of a partition's time.

One costs the broker about as much as twenty jobs in it do. Left alone, a steady load makes them as
small and as many as the broker can bear. A burst, such as one job on its way, is never held up.
"""

_SHARE_OF_TIME = 0.15
_BURST_S = 0.1
_LONGEST_PAUSE_S = 0.1
_LARGE = 500
"""A transaction with this many records and messages gains little from a pause."""
_AWAITED_S = 0.5


class Pacing:
    def __init__(self) -> None:
        self._spent_s = 0.0
        self._at_s = 0.0
        self._awaited_until_s = 0.0

    def note_awaited(self, now_s: float) -> None:
        """A sender that waits for each answer sends no more during a pause, so make none."""
        self._awaited_until_s = now_s + _AWAITED_S

    def pause_s(self, began_s: float, ended_s: float, size: int) -> float:
        """How long to wait after a transaction."""
        is_small = size < _LARGE
        earned_s = (began_s - self._at_s) * _SHARE_OF_TIME
        spent_s = max(0, self._spent_s - earned_s)
        if is_small:
            spent_s += ended_s - began_s
        self._spent_s = min(spent_s, _BURST_S + _LONGEST_PAUSE_S * _SHARE_OF_TIME)
        self._at_s = ended_s
        if not is_small or ended_s < self._awaited_until_s:
            return 0.0
        return max(0, self._spent_s - _BURST_S) / _SHARE_OF_TIME
