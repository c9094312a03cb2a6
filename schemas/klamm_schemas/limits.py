"""The bounds on what users send."""

MAX_COMMAND_BYTES = 256 * 1024
MAX_TABLE_COMMAND_BYTES = 1_000_000
"""Of a submit with `each`, whose other fields must still fit `MAX_COMMAND_BYTES`. It is about the
most that a Kafka producer sends by default."""
MAX_BATCH_BYTES = 64 * 1024 * 1024
"""Of one compressed batch of Kafka records, unpacked."""
MAX_DEPTH = 32
MAX_NAME_LENGTH = 200
MAX_LABELS = 64
MAX_LABEL_LENGTH = 256
MAX_LIVE_LABEL_BYTES = 32 * 1024 * 1024
"""Of a job's labels as JSON, times the attempts that it may have at once."""
MAX_EXPANSION_BYTES = 2 * 1024 * 1024
"""That `$(NAME)` may put in a command, or in variables. By default Linux takes no more in all."""
MAX_RESOURCES = 32
MAX_RULES = 20
MAX_SECRETS = 64
MAX_FLAVOR_CHOICES = 256
MAX_GPUS = 1024
MAX_TOPOLOGY_LEVELS = 16
MAX_DEPENDENCIES = 1000
MAX_INDEX_DEPENDENCIES = 32
MAX_DEPENDENT_INDEXES = 10_000_000
"""Of a job with `when: index`, all of whose indexes may have to fail in one step."""
MAX_STAGES = 1000
"""The jobs of one pipeline."""
MAX_SCHEDULE_NAME_LENGTH = 128
MAX_COMPLETIONS = 100_000_000
MAX_ROWS = 100_000
MAX_FILES = 64
MAX_FILE_BYTES = 128 * 1024
"""Of all the files of a job together, in UTF-8."""
MAX_RESULT_BYTES = 64 * 1024
MAX_JOB_RESULTS = 100_000
MAX_JOB_RESULT_BYTES = 256 * 1024 * 1024
MAX_INTEGER = 2**31 - 1

DEFAULT_PARALLELISM = 1_000
MAX_LIVE_ATTEMPTS = 10_000
"""Of one job. A higher `parallelism` is accepted, since it is only a ceiling."""
