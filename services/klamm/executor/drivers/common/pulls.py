"""Whose fault a failed pull is. Docker and the kubelet pass on only a message, with no code."""

import re

_BUSY = re.compile(
    r"too ?many ?requests|rate limit|(status|code|HTTP)( code)?:? (429|5\d\d)\b"
    r"|internal server error|bad gateway|service unavailable|gateway time-?out",
    re.IGNORECASE,
)
_MISSING = re.compile(
    r": not found|manifest unknown|name unknown|pull access denied|repository does not exist",
    re.IGNORECASE,
)


def is_registry_busy(message: str) -> bool:
    """It answered 429 or 5xx, which says nothing about the job."""
    return bool(_BUSY.search(message))


def is_image_missing(message: str) -> bool:
    """The registry answered, and will answer the same again."""
    return bool(_MISSING.search(message)) and not is_registry_busy(message)
