"""A partition's cursor: how far its view has come, and whether it can be trusted.

The projector writes it together with each change, so a copy of Redis from any moment says truly
how much it holds.
"""

from collections.abc import Mapping
from typing import Self

import msgspec
from msgspec import Struct

from klamm.view.server import Evicted


class Cursor(Struct, frozen=True):
    """The hash also has each topic's offset under the topic's name, and its mark."""

    owner: str = ""
    writes: int = 0
    """Counts the owner's writes, so that it notices if Redis has lost one."""
    counted_by: str = ""
    """The last owner that kept the counts and `current_at_ms`. The first release keeps neither."""
    ready: bool = False
    """Whether the view has caught up once since it was begun."""
    saved_at_ms: int = 0
    """By the projector's clock."""
    current_at_ms: int = 0
    """The view holds all that was written before this time, by the clock of Redis."""
    evictions: int | None = None
    """How many keys Redis had evicted when the projector last looked."""
    evicted: Evicted = Evicted.NONE

    @classmethod
    def of(cls, fields: Mapping[bytes, bytes]) -> Self:
        texts = {name.decode(): value.decode() for name, value in fields.items()}
        return msgspec.convert(texts, cls, strict=False)

    def lag_ms(self, now_ms: int) -> int:
        is_kept = self.current_at_ms and self.counted_by == self.owner
        return max(0, now_ms - (self.current_at_ms if is_kept else self.saved_at_ms))
