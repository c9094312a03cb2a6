"""Reads which services the gateway calls late, and warns of them."""

import math
import time
from collections.abc import Mapping

from klamm_schemas.headers import LAG

_WARN_EVERY_S = 60


class LagNotice:
    def __init__(self) -> None:
        self.seconds: dict[str, int] = {}
        self._warned_at = -math.inf

    def read(self, headers: Mapping[str, str]) -> None:
        pairs = (pair.strip().partition("=") for pair in headers.get(LAG, "").split(","))
        self.seconds = {service: int(value) for service, _, value in pairs if value.isdecimal()}
        if self.seconds and time.monotonic() - self._warned_at >= _WARN_EVERY_S:
            self._warned_at = time.monotonic()
            _warn(self.seconds)


def _warn(seconds: Mapping[str, int]) -> None:
    # `import klamm` must not pay for it. Unless a program sets up logging, this goes to stderr.
    import logging

    late = ", ".join(f"{service} is {lag_s} s behind" for service, lag_s in seconds.items())
    logging.getLogger("klamm.client").warning(
        "warning: answers may be out of date: %s; `klamm doctor` tells more", late
    )
