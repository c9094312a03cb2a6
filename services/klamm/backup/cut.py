"""Finds a consistent cut through the state topics of a cluster that goes on working.

Each transaction ends with a checkpoint, which counts the envelopes that its partition has sent and
received. A cut takes one checkpoint of each partition, and is consistent if no partition has
received an envelope that its sender has not sent. The envelopes between the two counts are under
way, and are still in the inboxes.
"""

from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from msgspec import Struct

from klamm.backup.snapshot import UnreadRecord
from klamm.errors import KlammError
from klamm.runtime.core import Record, Service
from klamm.runtime.errors import GapError
from klamm_schemas.codec import FormatError, decode
from klamm_schemas.private.records import CHECKPOINT_KEY, Checkpoint

RESTORED_HEADER = ("klamm-restored", b"")
"""On the records that a restore writes, which no checkpoint follows."""

_CHECKPOINT_KEY = CHECKPOINT_KEY.encode()


class _Transaction(NamedTuple):
    last_offset: int
    records: list[Record]


class _EnvelopeHead(Struct):
    sender: str
    seq: int


class StateLog:
    """One partition's state, which moves forward by whole transactions."""

    def __init__(self, service: Service, number: int) -> None:
        self.service = service
        self.number = number
        self.name = f"{service.name}/{number}"
        """As a sender."""
        self.inbox = f"{service.inbox.name}/{number}"
        """As a receiver."""
        self.stored: dict[str, bytes] = {}
        self.position = 0
        """The next offset to read."""
        self.is_in_doubt = False
        """Whether a record may be missing that only a later one than those read makes up for, as
        after compaction. The state is exact only beyond where the topic ended at that time."""
        self._ahead: deque[_Transaction] = deque()
        self._unfinished: list[Record] = []
        self._expected_offset = 0

    @property
    def checkpoint(self) -> Checkpoint:
        saved = self.stored.get(CHECKPOINT_KEY)
        return decode(Checkpoint, saved) if saved else Checkpoint()

    def add(self, records: Iterable[Record]) -> None:
        for record in records:
            self.reach(record.offset)
            self.position = self._expected_offset = record.offset + 1
            self._unfinished.append(record)
            is_restored = RESTORED_HEADER in record.headers
            self.is_in_doubt |= is_restored
            if is_restored or record.key == _CHECKPOINT_KEY:
                self._ahead.append(_Transaction(record.offset, self._unfinished))
                self._unfinished = []
                # The commit's marker has an offset of its own.
                self._expected_offset += 1

    def reach(self, offset: int) -> None:
        """There is no further record before this offset."""
        self.is_in_doubt |= offset > self._expected_offset
        self._expected_offset = max(self._expected_offset, offset)
        self.position = max(self.position, offset)

    def advance_to(self, offset: int) -> None:
        while self._ahead and self._ahead[0].last_offset < offset:
            self.advance()

    def advance(self) -> bool:
        """Applies the next transaction. Returns whether one had been read."""
        if not self._ahead:
            return False
        for record in self._ahead.popleft().records:
            key = (record.key or b"").decode()
            if record.value is None:
                self.stored.pop(key, None)
            else:
                self.stored[key] = record.value
        return True


def make_consistent(logs: Iterable[StateLog]) -> None:
    """Advances each sender as far as its receivers need, and no further."""
    by_name = {log.name: log for log in logs}
    checkpoints = {name: log.checkpoint for name, log in by_name.items()}
    unchecked = set(by_name)
    while unchecked:
        receiver = by_name[unchecked.pop()]
        for name, received in checkpoints[receiver.name].received.items():
            while name in by_name and checkpoints[name].sent.get(receiver.inbox, 0) < received:
                if not by_name[name].advance():
                    raise KlammError(
                        f"{receiver.name} has had envelope {received} of {name}, whose state "
                        "does not know it. The broker has lost records of that state"
                    )
                checkpoints[name] = by_name[name].checkpoint
                unchecked.add(name)


class Inbox:
    """Picks from a partition's inbox the envelopes that are under way at the cut."""

    def __init__(self, log: StateLog, checkpoints: Mapping[str, Checkpoint]) -> None:
        self._name = log.name
        self.under_way: list[UnreadRecord] = []
        received = checkpoints[log.name].received
        self._missing = {
            (sender, seq)
            for sender, checkpoint in checkpoints.items()
            for seq in range(received.get(sender, 0) + 1, checkpoint.sent.get(log.inbox, 0) + 1)
        }

    def add(self, records: Iterable[Record]) -> None:
        for record in records:
            # A stranger's junk was never sent by a service.
            with suppress(FormatError):
                head = decode(_EnvelopeHead, record.value or b"")
                if (head.sender, head.seq) in self._missing:
                    self._missing.remove((head.sender, head.seq))
                    self.under_way.append(UnreadRecord.of(record))

    def check_is_whole(self) -> None:
        if self._missing:
            sender, seq = min(self._missing)
            raise GapError(f"{self._name} lacks envelope {seq} of {sender}")
