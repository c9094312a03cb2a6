"""Small sums that the cores share."""

from collections.abc import Iterator


def earliest(*times_ms: int | None) -> int | None:
    """The first of the times that are set."""
    # A loop takes a third as long as `min`, and every job pays for this in every step.
    first_ms = None
    for time_ms in times_ms:
        if time_ms is not None and (first_ms is None or time_ms < first_ms):
            first_ms = time_ms
    return first_ms


def divide_up(amount: int, size: int) -> int:
    """Divides and rounds up. Floats would lose the last digits of large amounts."""
    return (amount + size - 1) // size


def periods_between(from_ms: int, to_ms: int, length_ms: int) -> Iterator[tuple[int, int]]:
    """The start of each hour or day in this time, with how much of it the time covers."""
    while from_ms < to_ms:
        start_ms = from_ms - from_ms % length_ms
        span_ms = min(to_ms, start_ms + length_ms) - from_ms
        yield start_ms, span_ms
        from_ms += span_ms
