"""Why an attempt ended, in the same words from every driver."""

OUT_OF_MEMORY = "it was killed because it ran out of memory"
SHUT_DOWN = "its executor shut down"
LONGEST_MESSAGE = 500

HEAD_START_S = 0.25
"""SIGKILL comes this much early, so that a cut-off attempt is dead when its replacement starts."""


def timed_out(timeout_s: float) -> str:
    return f"it timed out after {timeout_s:g}s"


def stalled(stall_s: float) -> str:
    return f"it stalled, with no output and no progress for {stall_s:g}s"


def out_of_memory(limit_bytes: int | None, peak_bytes: int | None) -> str:
    facts = []
    if limit_bytes:
        facts.append(f"its limit was {_quantity(limit_bytes)}")
    if peak_bytes:
        facts.append(f"its peak was {_quantity(peak_bytes)}")
    return f"{OUT_OF_MEMORY}: {', and '.join(facts)}" if facts else OUT_OF_MEMORY


def _quantity(size: int) -> str:
    """A round size reads as it was written in the job."""
    for suffix, unit in (("Gi", 2**30), ("Mi", 2**20), ("G", 10**9), ("M", 10**6)):
        if size % unit == 0:
            return f"{size // unit}{suffix}"
    suffix, unit = ("Gi", 2**30) if size >= 2**30 else ("Mi", 2**20)
    return f"{round(size / unit, 1):g}{suffix}"
