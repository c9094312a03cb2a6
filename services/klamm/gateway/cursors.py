"""A cursor holds an offset for each partition of a topic, as text that a caller hands back."""

import re
from collections.abc import Iterable

from klamm.errors import BadInputError
from klamm_schemas.private.records import Layout


def format_cursor(layout: Layout, offsets: Iterable[int]) -> str:
    return ".".join((layout.cluster_id, *map(str, offsets)))


def parse_cursor(layout: Layout, text: str) -> list[int]:
    pattern = rf"{layout.cluster_id}(\.[0-9]{{1,18}}){{{layout.partitions}}}"
    if not re.fullmatch(pattern, text):
        raise BadInputError("the cursor is not one that this cluster has given out")
    return [int(offset) for offset in text.split(".")[1:]]
