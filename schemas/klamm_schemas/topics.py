"""The table of topics. On Kafka each name follows a prefix, `klamm.` by default."""

from dataclasses import dataclass
from typing import Literal
from zlib import crc32

Retention = Literal["trimmed", "compacted", "timed"]
"""A trimmed topic never expires by time: its reader deletes what it has dealt with."""


@dataclass(frozen=True, slots=True)
class Topic:
    name: str
    retention: Retention
    summary: str
    public: bool = False
    follows_commit: bool = False
    """Written after its batch's transaction, for a reader that knows nothing of those."""


COMMANDS = Topic("commands", "trimmed", "What producers ask for, by job id or queue.", True)
EVENTS = Topic("events", "timed", "What happened, by job id.", True)
DEAD_LETTERS = Topic("dead-letters", "timed", "Records that could not be used.", True)
JOB_EXISTENCE = Topic("job-existence", "compacted", "Which job ids are taken.", True)
ASSIGNED_QUEUES = Topic("assigned-queues", "compacted", "What each job is charged.", True)

JOB_PROGRESS = Topic("job-progress", "compacted", "The rescheduler's state.")
PLACEMENTS = Topic("placements", "compacted", "The scheduler's state.")
DEDUPER_INBOX = Topic("deduper-inbox", "trimmed", "Messages for the deduper.")
RESCHEDULER_INBOX = Topic("rescheduler-inbox", "trimmed", "Messages for the rescheduler.")
ADMISSION_INBOX = Topic("admission-inbox", "trimmed", "Messages for admission.")
SCHEDULER_INBOX = Topic("scheduler-inbox", "trimmed", "Messages for the scheduler.")
LEASES = Topic("leases", "compacted", "What each executor should be running.")
REPORTS = Topic("reports", "trimmed", "What executors are running, by pool.")
LOGS = Topic("logs", "timed", "What attempts print, by job id.")
CATALOG = Topic("catalog", "compacted", "Queues, their use, and nodes, for the view.")
USAGE = Topic("usage", "timed", "What each queue has used, by hour.", follows_commit=True)
USAGE_BY_HOUR = Topic("usage-by-hour", "compacted", "Accounting's state.")
LAYOUT = Topic("layout", "compacted", "The cluster's id and its number of partitions.")

TOPICS = (
    COMMANDS,
    EVENTS,
    DEAD_LETTERS,
    JOB_EXISTENCE,
    ASSIGNED_QUEUES,
    JOB_PROGRESS,
    PLACEMENTS,
    DEDUPER_INBOX,
    RESCHEDULER_INBOX,
    ADMISSION_INBOX,
    SCHEDULER_INBOX,
    LEASES,
    REPORTS,
    LOGS,
    CATALOG,
    USAGE,
    USAGE_BY_HOUR,
    LAYOUT,
)
PROJECTED = (JOB_PROGRESS, EVENTS, LOGS, CATALOG, USAGE_BY_HOUR)
"""What the view is made of."""


def partition_of(key: str, partitions: int) -> int:
    """The partition that owns a key. This is librdkafka's default partitioner."""
    return crc32(key.encode()) % partitions
