"""The real time, for the shells around the cores."""

import time


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def steady_s() -> float:
    """The same in every process of a machine. It is never set, and runs on while that sleeps."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)
