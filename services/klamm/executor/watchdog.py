"""The executor's side of `stop_after_disconnect`: it decides when to renew attempts' timers.

Such an attempt is stopped once that long has passed since the sending of the last report that
Kafka acknowledged. The scheduler counts from when it read that report, which is later.

An acknowledgement after a long break proves nothing, since the scheduler may have declared the
executor lost meanwhile and be about to start replacements. So none counts until the scheduler has
confirmed that it has not.
"""

from collections.abc import Callable

from klamm_schemas.private.leases import Registration


class Watchdog:
    def __init__(self, renew: Callable[[float], None], steady_s: Callable[[], float]) -> None:
        """`renew` takes the time on the steady clock from which attempts count."""
        self._renew = renew
        self._steady_s = steady_s
        self._longest_break_s = float("inf")
        self._sent_at_s = self._last_contact_s = -float("inf")
        self._doubted_from_seq: int | None = 0

    @property
    def is_in_doubt(self) -> bool:
        return self._doubted_from_seq is not None

    def registering(self) -> None:
        self._doubted_from_seq = 0

    def sending(self) -> None:
        self._sent_at_s = self._steady_s()

    def acknowledged(self, seq: int) -> None:
        if self._steady_s() - self._last_contact_s > self._longest_break_s:
            self._doubted_from_seq = seq
        self._last_contact_s = self._sent_at_s
        if not self.is_in_doubt:
            self._renew(self._last_contact_s)

    def confirmed(self, registration: Registration) -> None:
        self._longest_break_s = registration.timeout_ms / 2000
        if self._doubted_from_seq is not None and registration.seq >= self._doubted_from_seq:
            self._doubted_from_seq = None
            self._renew(self._last_contact_s)
