"""Spaces out small transactions once they take much of a partition's time.

One costs the broker about as much as twenty jobs in it do. Left alone, a steady load makes them as
small and as many as the broker can bear. A burst, such as one job on its way, is never held up.
"""

_SHARE_OF_TIME = 0.15
_BURST_S = 0.1
_LONGEST_PAUSE_S = 0.1
_LARGE = 500
"""In records and messages. A pause would gain little for such a transaction."""


class Pacing:
    def __init__(self) -> None:
        self._spent_s = 0.0
        self._at_s = 0.0

    def pause_s(self, began_s: float, ended_s: float, size: int) -> float:
        """How long to wait after a transaction."""
        earned_s = (began_s - self._at_s) * _SHARE_OF_TIME
        spent_s = max(0, self._spent_s - earned_s) + (ended_s - began_s) * (size < _LARGE)
        self._spent_s = min(spent_s, _BURST_S + _LONGEST_PAUSE_S * _SHARE_OF_TIME)
        self._at_s = ended_s
        return max(0, self._spent_s - _BURST_S) / _SHARE_OF_TIME * (size < _LARGE)
