"""What a partition has yet to do for a rescheduler of the first release. It is not stored."""

from collections import OrderedDict, deque
from collections.abc import Iterator

from klamm.model.numbers import earliest
from klamm.rescheduler.state.suspects import Suspect
from klamm_schemas.private.messages import Watch

_QUESTION_MS = 5000
"""A watch that no `AskAncestry` has followed by then came from the first release."""
_PROBES_PER_SECOND = 5000


class OldProbes:
    def __init__(self) -> None:
        self._unasked: OrderedDict[Watch, int] = OrderedDict()
        """With the time at which each is overdue."""
        self._to_relay: deque[tuple[Suspect, Watch]] = deque()
        self._sent = 0
        self._counted_from_ms = 0

    @property
    def wake_at_ms(self) -> int | None:
        relay_at_ms = self._counted_from_ms + 1000 if self._to_relay else None
        return earliest(next(iter(self._unasked.values()), None), relay_at_ms)

    def expect_question(self, watch: Watch, now_ms: int) -> None:
        self._unasked[watch] = now_ms + _QUESTION_MS

    def expect_no_question(self, watch: Watch) -> None:
        self._unasked.pop(watch, None)

    def take_unasked(self, now_ms: int) -> Iterator[Watch]:
        while self._unasked and next(iter(self._unasked.values())) <= now_ms:
            watch, _ = self._unasked.popitem(last=False)
            yield watch

    def relay(self, suspect: Suspect, probe: Watch) -> None:
        if probe.uid not in suspect.relayed:
            suspect.relayed.add(probe.uid)
            self._to_relay.append((suspect, probe))

    def take_relays(self, now_ms: int) -> Iterator[tuple[Suspect, Watch]]:
        """As many as may be sent now. Each goes to all of its suspect's unproven parents."""
        if abs(now_ms - self._counted_from_ms) >= 1000:
            self._sent, self._counted_from_ms = 0, now_ms
        while self._to_relay and self._sent < _PROBES_PER_SECOND:
            suspect, probe = self._to_relay.popleft()
            self._sent += len(suspect.unproven)
            yield suspect, probe
