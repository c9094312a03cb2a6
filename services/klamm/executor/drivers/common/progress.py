"""Reads `$KLAMM_PROGRESS_FILE`, whose last line is such as `0.4 epoch 4`."""

import re
from collections.abc import Collection
from typing import NamedTuple

from klamm.executor.drivers.common.redaction import redacted

END_BYTES = 1024 * 1024
"""How much of the file's end is searched for the start of its last line."""
LONGEST_PROGRESS_MESSAGE = 200

_FRACTION = re.compile(r"([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_LONGEST_FRACTION = 40


class ProgressLine(NamedTuple):
    fraction: float | None
    message: str


def last_line(end: bytes, secrets: Collection[str], *, is_whole: bool) -> ProgressLine | None:
    """Takes the end of the file. Returns None if it is blank, as it is while it is rewritten."""
    end = redacted(end, secrets).rstrip()
    start = max(end.rfind(b"\n"), end.rfind(b"\r")) + 1
    if end and not (start or is_whole):
        return ProgressLine(None, "[klamm: the line is too long]")
    line = end[start:].decode("utf-8-sig", errors="replace").strip()
    if not line:
        return None
    first, *rest = line.split(maxsplit=1)
    if len(first) <= _LONGEST_FRACTION and _FRACTION.fullmatch(first) and float(first) <= 1:
        return ProgressLine(float(first), _shortened("".join(rest)))
    return ProgressLine(None, _shortened(line))


def _shortened(message: str) -> str:
    if len(message) <= LONGEST_PROGRESS_MESSAGE:
        return message
    return message[: LONGEST_PROGRESS_MESSAGE - 1] + "…"
