"""Why an attempt ended, in the same words from every driver."""

OUT_OF_MEMORY = "it was killed because it ran out of memory"
SHUT_DOWN = "its executor shut down"
LONGEST_MESSAGE = 500

HEAD_START_S = 0.25
"""SIGKILL comes this much early, so that a cut-off attempt is dead when its replacement starts."""


def timed_out(timeout_s: float) -> str:
    return f"it timed out after {timeout_s:g}s"
