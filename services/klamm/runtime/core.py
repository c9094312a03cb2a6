"""What a deciding service is: a synchronous core that turns messages and the time into a batch.

A core does no I/O and reads no clock. All that it must remember is in the records that it puts,
so a core restored from them goes on as if nothing had happened.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any, NamedTuple, Protocol, TypeVar

from msgspec import Struct

from klamm.runtime.errors import InvariantError
from klamm_schemas import topics
from klamm_schemas.durations import format_instant
from klamm_schemas.events import DeadLetter
from klamm_schemas.private.messages import Message
from klamm_schemas.topics import Topic

S = TypeVar("S")

_KEPT_CAUSE_LENGTH = 4000
"""A cause may quote the record."""
_KEPT_KEY_BYTES = 1024
_KEPT_VALUE_BYTES = 256 * 1024


@dataclass(frozen=True, slots=True)
class Service:
    name: str
    inbox: Topic
    state: Topic
    intake: Topic | None = None
    """A second topic, written from outside the runtime. Its records reach the core unparsed."""
    is_paced: bool = True
    """Whether it may wait for larger batches under load."""
    restores: Callable[[str], bool] = lambda key: True
    """Whether its core needs the record with that key. Others may only be there for the view."""

    @property
    def reads(self) -> tuple[Topic, ...]:
        return (self.inbox, self.intake) if self.intake else (self.inbox,)


DEDUPER = Service("deduper", topics.DEDUPER_INBOX, topics.JOB_EXISTENCE, topics.COMMANDS)
RESCHEDULER = Service(
    "rescheduler",
    topics.RESCHEDULER_INBOX,
    topics.JOB_PROGRESS,
    restores=lambda key: not key.endswith("/spec") or key[0] == "~",
)
ADMISSION = Service("admission", topics.ADMISSION_INBOX, topics.ASSIGNED_QUEUES)
# While the scheduler waits, nodes are idle.
SCHEDULER = Service(
    "scheduler", topics.SCHEDULER_INBOX, topics.PLACEMENTS, topics.REPORTS, is_paced=False
)
SERVICES = (DEDUPER, RESCHEDULER, ADMISSION, SCHEDULER)


Headers = Sequence[tuple[str, bytes | None]]


class Record(Protocol):
    """A record as it was read from a topic."""

    @property
    def offset(self) -> int: ...
    @property
    def key(self) -> bytes | None: ...
    @property
    def value(self) -> bytes | None: ...
    @property
    def headers(self) -> Headers: ...


class Clock(NamedTuple):
    """The time, and the unbroken stretch of it in which the intake has been read.

    Silence counts only within that stretch. So a reader that lags, was restored or was cut off
    from the broker never takes its own stall for the death of others.
    """

    now_ms: int
    read_from_ms: int
    read_until_ms: int
    unread: int = 0
    """About how many records of the intake wait behind those of this step."""


@dataclass(frozen=True, slots=True)
class PartitionId:
    """Which partition a core serves."""

    number: int
    count: int
    """Of all the service's partitions."""
    random: Random

    def owns(self, key: str) -> bool:
        return topics.partition_of(key, self.count) == self.number


class Sent(Struct, frozen=True, gc=False):
    service: Service
    route: str | int
    """A key that picks the partition, or the partition itself."""
    message: Message


class Published(Struct, frozen=True, gc=False):
    topic: Topic
    route: str
    key: str
    value: object | None


@dataclass(slots=True)
class Batch:
    """All that one step decided. It takes effect as a whole or not at all.

    Values are encoded after the step, so a record that changes again within it is stored as it
    last stood.
    """

    now_ms: int
    """The time of the step."""
    state: dict[str, object | None] = field(default_factory=dict)
    sent: list[Sent] = field(default_factory=list)
    published: list[Published] = field(default_factory=list)
    wake_at_ms: int | None = None
    """Step again once `now_ms` gets here."""
    check_at_ms: int | None = None
    """Step again once `read_until_ms` gets here."""
    implied: list[Sent] = field(default_factory=list)
    """For logs and metrics: the messages that are not sent, since their receivers know already."""
    waits: list[tuple[str, int]] = field(default_factory=list)
    """For metrics: what a job has just waited for, and for how many milliseconds."""
    census: Mapping[tuple[str, str], int] = field(default_factory=dict)
    """For metrics: the number of jobs, by state and reason."""
    quarantined: dict[str, int] = field(default_factory=dict)
    """For metrics: the number of quarantined nodes, in each pool whose nodes have changed."""
    backlog: int | None = None
    """For metrics: the commands that were read, and wait for their turn."""
    is_awaited: bool = False
    """Whether a sender has more, and holds it back until this step has taken effect."""

    def put(self, key: str, record: object | None) -> None:
        """A record of None deletes the key."""
        self.state[key] = record

    def delete(self, key: str) -> None:
        self.state[key] = None

    def send(self, service: Service, route: str | int, message: Message) -> None:
        self.sent.append(Sent(service, route, message))

    def publish(self, topic: Topic, key: str, value: object | None, route: str = "") -> None:
        self.published.append(Published(topic, route or key, key, value))

    def dead_letter(
        self, source: Topic, partition: PartitionId, record: Record, cause: str
    ) -> None:
        letter = DeadLetter(
            time=format_instant(self.now_ms),
            topic=source.name,
            partition=partition.number,
            offset=record.offset,
            cause=cause[:_KEPT_CAUSE_LENGTH],
            key=_excerpt(record.key, _KEPT_KEY_BYTES),
            value=_excerpt(record.value, _KEPT_VALUE_BYTES),
            size_bytes=len(record.value or b""),
        )
        self.publish(topics.DEAD_LETTERS, letter.key or "", letter)


class Core(Protocol):
    def restore(self, records: Mapping[str, bytes]) -> None:
        """Take in the latest value of every stored key. Called once, before the first step."""

    def step(self, messages: Sequence[Message], intake: Sequence[Record], clock: Clock) -> Batch:
        """The work must follow what changed, never the size of the backlog."""


CoreFactory = Callable[[PartitionId], Core]


Handlers = Mapping[type[Message], Callable[[S, Any, Batch], None]]
"""A core's dispatch table. Each handler takes the core's state, a message and the batch."""


def dispatch(handlers: Handlers[S], state: S, message: Message, batch: Batch) -> None:
    handler = handlers.get(type(message))
    if handler is None:
        raise InvariantError(f"a {message.type} message was sent to the wrong service")
    handler(state, message, batch)


def _excerpt(data: bytes | None, limit: int) -> str | None:
    return None if data is None else data[:limit].decode(errors="backslashreplace")
