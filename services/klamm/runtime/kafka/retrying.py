"""Trying again after an outage. This back-off has nothing to do with that of jobs."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

import structlog

from klamm.runtime.kafka.clients import BROKER_ERRORS, cause_of

T = TypeVar("T")

_FIRST_DELAY_S = 0.05
_LONGEST_DELAY_S = 2.0
_QUIET_S = 30

log = structlog.get_logger()


# Not tenacity: its back-off cannot start over after an attempt that ran well for a long time.
async def keep_trying(
    what: str,
    attempt: Callable[[], Awaitable[T]],
    errors: tuple[type[Exception], ...] = BROKER_ERRORS,
) -> T:
    delay_s, logged_at = _FIRST_DELAY_S, -float("inf")
    while True:
        began_at = time.monotonic()
        try:
            return await attempt()
        except errors as error:
            now = time.monotonic()
            if now - began_at > _QUIET_S:
                delay_s = _FIRST_DELAY_S
            if now - logged_at > _QUIET_S:
                logged_at = now
                log.warning(f"cannot {what}; trying again", cause=cause_of(error))
        await asyncio.sleep(delay_s)
        delay_s = min(2 * delay_s, _LONGEST_DELAY_S)
