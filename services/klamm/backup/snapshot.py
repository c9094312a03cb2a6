"""What a backup holds."""

from msgspec import Struct, field

from klamm.model.definitions import DEFINITION_KEYS
from klamm.runtime.core import DEDUPER, Record
from klamm_schemas.codec import decode
from klamm_schemas.private.records import BACKLOG_KEY, Bundle
from klamm_schemas.private.schedules import is_of_record
from klamm_schemas.topics import COMMANDS


class UnreadRecord(Struct, frozen=True, array_like=True, gc=False):
    offset: int
    key: bytes | None
    value: bytes | None
    headers: tuple[tuple[str, bytes | None], ...] = ()

    @classmethod
    def of(cls, record: Record) -> "UnreadRecord":
        return cls(record.offset, record.key, record.value, tuple(record.headers))


class PartitionCopy(Struct, kw_only=True):
    stored: dict[str, bytes]
    """The latest value of each key of its state topic."""
    unread: dict[str, list[UnreadRecord]]
    """By topic."""


class Snapshot(Struct, kw_only=True):
    taken_at_ms: int
    partitions: int
    services: dict[str, list[PartitionCopy]]
    """By name, and then by the number of the partition."""
    usage: dict[bytes, bytes] = field(default_factory=dict)
    """The records of `usage-by-hour`."""
    tokens: list[str] = field(default_factory=list)
    """The entries of the keyring, each in JSON."""

    @property
    def jobs(self) -> int:
        copies = self.services[DEDUPER.name]
        return sum(not key.startswith("~") for copy in copies for key in copy.stored)

    @property
    def waiting_commands(self) -> int:
        """Those that the deduper had not read, and those of its backlog."""
        count = 0
        for copy in self.services[DEDUPER.name]:
            bundles = (value for key, value in copy.stored.items() if key.startswith(BACKLOG_KEY))
            count += sum(len(decode(Bundle, bundle).commands) for bundle in bundles)
            count += len(copy.unread.get(COMMANDS.name, ()))
        return count

    @property
    def definitions(self) -> int:
        """Schedules too."""
        copies = self.services[DEDUPER.name]
        schedules = sum(is_of_record(key) for copy in copies for key in copy.stored)
        return schedules + sum(key.startswith(DEFINITION_KEYS) for key in copies[0].stored)
