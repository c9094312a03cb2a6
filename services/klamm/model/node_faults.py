"""The messages of lost attempts that the scheduler acts on.

Executors of every release use these words, so they must not change.
"""

CUT_OFF = "its node was cut off for longer than stop_after_disconnect"

NO_SCRATCH_SPACE = "its node has no scratch space"
"""The error follows it."""
