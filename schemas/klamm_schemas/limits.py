"""The bounds on what users send."""

MAX_COMMAND_BYTES = 256 * 1024
MAX_DEPTH = 32
MAX_NAME_LENGTH = 200
MAX_LABELS = 64
MAX_LABEL_LENGTH = 256
MAX_RESOURCES = 32
MAX_RULES = 20
MAX_COMPLETIONS = 100_000_000
MAX_INTEGER = 2**31 - 1

DEFAULT_PARALLELISM = 1_000
MAX_LIVE_ATTEMPTS = 10_000
"""Of one job. A higher `parallelism` is accepted, since it is only a ceiling."""
