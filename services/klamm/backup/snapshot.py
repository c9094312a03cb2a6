"""What a backup holds."""

from msgspec import Struct, field

from klamm.model.definitions import DEFINITION_KEYS
from klamm.runtime.core import DEDUPER, Record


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
        """Those that had been accepted. Submits that waited are not counted."""
        copies = self.services[DEDUPER.name]
        return sum(not key.startswith("~") for copy in copies for key in copy.stored)

    @property
    def definitions(self) -> int:
        return sum(key.startswith(DEFINITION_KEYS) for key in self.services[DEDUPER.name][0].stored)
