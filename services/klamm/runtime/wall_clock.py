"""The real time, for the shells around the cores."""

import time


def now_ms() -> int:
    return time.time_ns() // 1_000_000
