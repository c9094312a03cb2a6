"""The base of the messages that travel as an envelope's `extras`."""

from msgspec import Struct


class ExtraMessage(Struct, frozen=True, kw_only=True, tag_field="type"):
    """A release that does not know it passes over it, so its sender may get no answer."""

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)
