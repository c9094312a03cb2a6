"""How long an attempt is expected to run. An expectation never stops anything."""

_ATTEMPTS_KEPT = 3
_LEAST_TO_COME_MS = 1000
_MARGIN = 0.1
"""Of its prediction. An attempt that is this little late has not outlived it yet."""


def remember(run_times_ms: tuple[int, ...], *more_ms: int) -> tuple[int, ...]:
    return (*run_times_ms, *more_ms)[-_ATTEMPTS_KEPT:]


def predict_ms(run_times_ms: tuple[int, ...], runtime_ms: int | None) -> int | None:
    """The mean, but never more than a timeout allows, and just that if there is no history."""
    if not run_times_ms:
        return runtime_ms
    mean_ms = sum(run_times_ms) // len(run_times_ms)
    return mean_ms if runtime_ms is None else min(mean_ms, runtime_ms)


def expected_end_ms(
    since_ms: int, expected_ms: int | None, runtime_ms: int | None, now_ms: int
) -> int:
    """An attempt with no prediction, or one that it has outlived, may run as long again.

    `runtime_ms` is how long it can run at the most. The answer is always in the future.
    """
    age_ms = now_ms - since_ms
    if expected_ms is not None and expected_ms <= age_ms:
        expected_ms += int(_MARGIN * expected_ms) + _LEAST_TO_COME_MS
    if expected_ms is None or expected_ms <= age_ms:
        expected_ms = 2 * age_ms
    if runtime_ms is not None:
        expected_ms = min(expected_ms, runtime_ms)
    return max(since_ms + expected_ms, now_ms + _LEAST_TO_COME_MS)
