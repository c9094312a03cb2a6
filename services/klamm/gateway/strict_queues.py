"""Finds the jobs of a list whose queue is `strict_fifo`."""

import asyncio
from collections.abc import Collection, Sequence
from contextlib import suppress

from redis.exceptions import RedisError

from klamm.gateway.rounds import Target, target_of
from klamm.model.definitions import Definitions, definition_key
from klamm.view.condition import NotReadyError
from klamm.view.store import Store
from klamm_schemas.commands import Apply, Command, SubmitJob, definition_of

_VIEW_TIMEOUT_S = 1


class StrictQueues:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._known = Definitions()
        """As last read from the view, since a submit must also work while that is down."""

    async def lines_of(self, commands: Sequence[Command]) -> dict[Target, str]:
        """The queue of each target whose jobs must keep their order.

        A queue that the view does not show may be strict, and so counts as that.
        """
        submits = [command for command in commands if isinstance(command, SubmitJob)]
        if len(submits) < 2:
            return {}
        targets = set(map(target_of, submits))
        applied = [definition_of(command) for command in commands if isinstance(command, Apply)]
        with suppress(RedisError, NotReadyError, TimeoutError):
            await asyncio.wait_for(self._refresh(targets), _VIEW_TIMEOUT_S)
        known = self._known
        if applied:
            known = Definitions()
            for definition in (
                *self._known.queues.values(),
                *self._known.aliases.values(),
                *applied,
            ):
                known.set(definition.type, definition.name, definition)
        lines = {}
        for target in targets:
            name = known.resolve(*target)
            if name not in known.queues or known.queues[name].strategy == "strict_fifo":
                lines[target] = name
        return lines

    async def _refresh(self, targets: Collection[Target]) -> None:
        aliases = {name for name, _ in targets}
        aliases |= {f"{namespace}.{name}" for name, namespace in targets if namespace}
        found = await self._store.definitions([definition_key("alias", name) for name in aliases])
        queues = {found.resolve(*target) for target in targets}
        for name in aliases:
            self._known.set("alias", name, found.aliases.get(name))
        found = await self._store.definitions([definition_key("queue", name) for name in queues])
        for name in queues:
            self._known.set("queue", name, found.queues.get(name))
