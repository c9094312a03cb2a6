"""Small sums that the cores share."""


def earliest(*times_ms: int | None) -> int | None:
    """The first of the times that are set."""
    return min((time_ms for time_ms in times_ms if time_ms is not None), default=None)


def divide_up(amount: int, size: int) -> int:
    """Divides and rounds up. Floats would lose the last digits of large amounts."""
    return (amount + size - 1) // size
