"""One partition of a service: its core, with the links to the others. Shared by every bus.

Messages travel in envelopes that are numbered for each sender and receiver. The numbers are
stored with the positions, in the same transaction as all else, so a repeat is dropped and a gap
is noticed.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from msgspec import Raw, Struct

from klamm.runtime.core import Batch, Clock, CoreFactory, PartitionId, Record, Service
from klamm.runtime.errors import GapError
from klamm_schemas.codec import FormatError, decode, encode
from klamm_schemas.private.extras import ExtraMessage
from klamm_schemas.private.messages import Envelope, Message
from klamm_schemas.private.proposals import Extra
from klamm_schemas.private.records import CHECKPOINT_KEY, Checkpoint
from klamm_schemas.topics import partition_of

Writes = dict[tuple[str, int], list[tuple[bytes, bytes | None]]]
"""Keys and values, by topic and partition: one transaction."""

_ENVELOPE_BYTES = 256 * 1024
_ENVELOPE_MESSAGES = 128
"""So few that they seldom exceed those bytes, and have to be encoded again."""
_NONE = Raw(b"[]")


@dataclass(frozen=True)
class _AnyEnvelope:
    """What an envelope of any release has."""

    version: int
    sender: str
    seq: int


class _SealedEnvelope(Struct, kw_only=True):
    """An `Envelope` whose messages are encoded already, since their sizes decide where to split."""

    version: int
    sender: str
    seq: int
    messages: Raw
    extras: Raw


def messages_in(envelope: Envelope) -> list[Message]:
    messages: list[Message] = list(envelope.messages)
    for extra in envelope.extras:
        # One that cannot be read is of a later release, which counts on its being passed over.
        with suppress(FormatError):
            messages.append(decode(Extra, bytes(extra)))  # type: ignore[arg-type]
    return messages


def refuse_gap(gap: GapError) -> None:
    raise gap


class Partition:
    def __init__(
        self,
        service: Service,
        make_core: CoreFactory,
        partition_id: PartitionId,
        stored: dict[str, bytes],
        on_gap: Callable[[GapError], None] = refuse_gap,
    ) -> None:
        self.service = service
        self.id = partition_id
        self.name = f"{service.name}/{partition_id.number}"
        self._on_gap = on_gap
        saved = stored.pop(CHECKPOINT_KEY, None)
        self._checkpoint = decode(Checkpoint, saved) if saved else Checkpoint()
        self.core = make_core(partition_id)
        self.core.restore(stored)
        # Only a step can say when the next one is due.
        self.wake_at_ms: int | None = 0
        self.check_at_ms: int | None = None

    @property
    def positions(self) -> dict[str, int]:
        """The next offset to read, by topic. The bus moves them past what it hands to `step`."""
        return self._checkpoint.positions

    def is_due(self, clock: Clock) -> bool:
        return (self.wake_at_ms is not None and self.wake_at_ms <= clock.now_ms) or (
            self.check_at_ms is not None and self.check_at_ms <= clock.read_until_ms
        )

    def step(self, records: Mapping[str, Sequence[Record]], clock: Clock) -> Batch:
        """Run the core on what was read, given by topic."""
        messages: list[Message] = []
        junk: list[tuple[Record, str]] = []
        for record in records.get(self.service.inbox.name, ()):
            try:
                messages += self._open(decode(Envelope, record.value or b""))
            except FormatError as error:
                if _is_envelope(record):
                    raise
                junk.append((record, str(error)))
        intake = records.get(self.service.intake.name, ()) if self.service.intake else ()
        batch = self.core.step(messages, intake, clock)
        for record, cause in junk:
            batch.dead_letter(self.service.inbox, self.id, record, cause)
        self.wake_at_ms, self.check_at_ms = batch.wake_at_ms, batch.check_at_ms
        return batch

    def seal(self, batch: Batch) -> Writes:
        """Encode a batch, and add the checkpoint that goes with it."""
        writes: Writes = defaultdict(list)
        count = self.id.count
        for item in batch.published:
            record = item.key.encode(), None if item.value is None else encode(item.value)
            writes[item.topic.name, partition_of(item.route, count)].append(record)

        links: dict[tuple[str, int], list[Message]] = defaultdict(list)
        extras: dict[tuple[str, int], list[Message]] = defaultdict(list)
        for sent in batch.sent:
            to = sent.route if isinstance(sent.route, int) else partition_of(sent.route, count)
            outgoing = extras if isinstance(sent.message, ExtraMessage) else links
            outgoing[sent.service.inbox.name, to].append(sent.message)
        for link, messages in links.items():
            writes[link] += (self._envelope(link, part, _NONE) for part in _encoded(messages))
        for link, messages in extras.items():
            writes[link] += (self._envelope(link, _NONE, part) for part in _encoded(messages))

        state = writes[self.service.state.name, self.id.number]
        state += [
            (key.encode(), None if value is None else encode(value))
            for key, value in batch.state.items()
        ]
        state.append((CHECKPOINT_KEY.encode(), encode(self._checkpoint)))
        return writes

    def _open(self, envelope: Envelope) -> list[Message]:
        last = self._checkpoint.received.get(envelope.sender, 0)
        if envelope.seq <= last:
            return []
        if envelope.seq > last + 1:
            missing = f"{last + 1} to {envelope.seq - 1}"
            self._on_gap(GapError(f"{self.name} lacks envelopes {missing} of {envelope.sender}"))
        self._checkpoint.received[envelope.sender] = envelope.seq
        return messages_in(envelope)

    def _envelope(self, link: tuple[str, int], messages: Raw, extras: Raw) -> tuple[bytes, bytes]:
        topic, partition = link
        receiver = f"{topic}/{partition}"
        seq = self._checkpoint.sent[receiver] = self._checkpoint.sent.get(receiver, 0) + 1
        sealed = _SealedEnvelope(
            version=1, sender=self.name, seq=seq, messages=messages, extras=extras
        )
        return self.name.encode(), encode(sealed)


def _encoded(messages: list[Message], most: int = _ENVELOPE_MESSAGES) -> Iterator[Raw]:
    """As JSON lists that each fit an envelope, or have only one message."""
    for first in range(0, len(messages), most):
        text = encode(part := messages[first : first + most])
        if len(text) <= _ENVELOPE_BYTES or len(part) == 1:
            yield Raw(text)
        else:
            yield from _encoded(part, len(part) // 2)


def _is_envelope(record: Record) -> bool:
    """Tells a newer release's envelope, which must not be skipped, from a stranger's junk."""
    try:
        decode(_AnyEnvelope, record.value or b"")
    except FormatError:
        return False
    return True
