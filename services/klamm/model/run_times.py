"""When a running attempt is expected to end. An expectation never stops anything."""

_LEAST_TO_COME_MS = 1000


def expected_end_ms(
    since_ms: int, expected_ms: int | None, runtime_ms: int | None, now_ms: int
) -> int:
    """An attempt with no prediction, or one that it has outlived, may run as long again.

    `runtime_ms` is how long it can run at the most. The answer is always in the future.
    """
    age_ms = now_ms - since_ms
    if expected_ms is None or expected_ms <= age_ms:
        expected_ms = 2 * age_ms
    if runtime_ms is not None:
        expected_ms = min(expected_ms, runtime_ms)
    return max(since_ms + expected_ms, now_ms + _LEAST_TO_COME_MS)
