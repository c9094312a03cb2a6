"""The real time, for the shells around the cores."""

import time


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def steady_s() -> float:
    """Reads a monotonic clock that all processes share and that keeps counting during suspend."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)
