"""Messages that travel as an envelope's `extras`: their base, and those of no larger protocol."""

from msgspec import Struct


class ExtraMessage(Struct, frozen=True, kw_only=True, tag_field="type"):
    """A release that does not know it passes over it, so its sender may get no answer."""

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)


class Delayed(ExtraMessage, frozen=True, kw_only=True, tag="delayed"):
    """The scheduler tells the rescheduler why an attempt has not started on its node."""

    uid: str
    index: int
    number: int
    node: str
    cause: str


class Shared(ExtraMessage, frozen=True, tag="shared"):
    """A deduper partition tells the others that a second queue is in use during a flood."""
