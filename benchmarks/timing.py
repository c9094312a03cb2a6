"""What all benchmarks measure with."""

import statistics
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

SLOTS = 32
"""How many real processes each scheduler may run at once."""
PARALLELISM = 1000


def wait_for(find: Callable[[], T], what: str, patience_s: float = 600, step_s: float = 0.05) -> T:
    deadline = time.monotonic() + patience_s
    while time.monotonic() < deadline:
        with suppress(OSError):
            if found := find():
                return found
        time.sleep(step_s)
    raise TimeoutError(f"waited {patience_s} s for {what}")


def spread(values: list[float]) -> dict[str, float]:
    return {
        "median": statistics.median(values),
        "p99": statistics.quantiles(values, n=100, method="inclusive")[-1],
    }


def start_latency_ms(submit: Callable[[list[str]], object], folder: Path, count: int) -> dict:
    """From a submit until the process reads the clock, one job at a time."""
    latencies = []
    for number in range(count):
        # Long enough for the last job to be tidied away, and in step with nobody's timers.
        time.sleep(0.6 + number * 0.137 % 0.3)
        stamp = folder / f"stamp-{number}"
        submitted_at = time.time()
        submit(["sh", "-c", 'date +%s.%N > "$0"', str(stamp)])
        started_at = float(wait_for(stamp.read_text, "a process to start"))
        latencies.append(1000 * (started_at - submitted_at))
    return spread(latencies)
