"""Keeps the jobs of private queues from the tokens that are not for them.

A route reads through a view that hides them: see `Backend.for_caller`. This module does the same
for what comes straight from Kafka.
"""

import asyncio
from contextlib import suppress
from dataclasses import replace

from redis.exceptions import RedisError

from klamm.auth.keyring import Token
from klamm.errors import KlammError
from klamm.view.condition import NotReadyError
from klamm.view.store import Store
from klamm_schemas.events import DeadLetter
from klamm_schemas.result import Result

_VIEW_TIMEOUT_S = 3


class PrivateQueues:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._names: frozenset[str] | None = None
        """As last read, since events and explanations are also served while the view is down."""

    async def refresh(self) -> None:
        with suppress(RedisError, NotReadyError, TimeoutError):
            self._names = await asyncio.wait_for(self._store.private_queues(), _VIEW_TIMEOUT_S)

    async def hidden_from(self, token: Token) -> frozenset[str]:
        if token.role == "admin":
            return frozenset()
        await self.refresh()
        if self._names is None:
            raise KlammError(
                "the gateway has not yet read from the view which queues are private; "
                "are Redis and the projector running?"
            )
        return self._names.difference(token.queues)


def no_such_job(job_id: str | None, request_id: str | None) -> Result:
    message = f"there is no job {job_id}"
    return Result(type="not_found", job_id=job_id, request_id=request_id, message=message)


def result_for(result: Result, hidden: frozenset[str]) -> Result:
    """Of a hidden job, a submit learns that its id is taken, and any other command nothing."""
    if result.job_id is None or result.queue not in hidden:
        return result
    if result.type != "duplicate":
        return no_such_job(result.job_id, result.request_id)
    return Result(
        type="duplicate",
        job_id=result.job_id,
        request_id=result.request_id,
        spec_differs=True,
        message=f"the id {result.job_id} is taken; use another",
    )


def dead_letter_for(letter: DeadLetter, hidden: frozenset[str]) -> DeadLetter:
    """For a token that is not an admin's. Nothing tells which queue a bad record was meant for."""
    if hidden:
        return replace(letter, key=None, value=None, cause="only an admin may see the cause")
    return replace(letter, value=None)
