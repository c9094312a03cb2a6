"""Decides on changes to queues and the other definitions. Only partition 0 does.

A queue is served by the admission partition of its root cohort. Before it moves to another or is
deleted, the old one must confirm that it holds none of its jobs, or one job could be charged in
both. Later changes are held meanwhile, so that each is judged against all that came before it.
"""

from collections import deque
from collections.abc import Mapping
from typing import NamedTuple, cast

from klamm.model.definitions import DEFAULT_QUEUE, Definitions
from klamm.model.what_if import WhatIf
from klamm.runtime.core import ADMISSION, DEDUPER, SERVICES, Batch
from klamm_schemas.codec import decode
from klamm_schemas.durations import format_instant
from klamm_schemas.events import DefinitionResult, Event, NotFound, Redefined, Rejected
from klamm_schemas.private.messages import Define, Defined, Retire, RetireAnswer
from klamm_schemas.private.records import HELD_KEY, HeldChange
from klamm_schemas.queue import Cohort, Queue
from klamm_schemas.topics import CATALOG, EVENTS

_MOST_HELD = 5000
_DEEPEST_TREE = 16


class _Held(NamedTuple):
    number: int
    change: Define


class Registry:
    def __init__(self, definitions: Definitions, partitions: int) -> None:
        self._definitions = definitions
        self._partitions = partitions
        self._held: deque[_Held] = deque()

    def restore(self, records: Mapping[str, bytes]) -> None:
        numbers = sorted(int(k.removeprefix(HELD_KEY)) for k in records if k.startswith(HELD_KEY))
        for number in numbers:
            change = decode(HeldChange, records[f"{HELD_KEY}{number}"]).change
            self._held.append(_Held(number, change))

    def take(self, change: Define, batch: Batch) -> None:
        if len(self._held) >= _MOST_HELD:
            message = "too many changes wait for admission; is it running?"
            _answer(change, Rejected(message=message), batch)
        elif self._held or not self._decide(change, batch):
            number = self._held[-1].number + 1 if self._held else 0
            self._held.append(_Held(number, change))
            batch.put(f"{HELD_KEY}{number}", HeldChange(change=change))

    def retired(self, answer: RetireAnswer, batch: Batch) -> None:
        change = self._held[0].change
        if answer.jobs:
            if change.definition is None:
                what = "be deleted"
            else:
                what = "change its parent" if change.kind == "cohort" else "change its cohort"
            message = (
                f"{change.kind} {change.name} cannot {what} "
                f"while jobs hold or wait for its quota, and {answer.jobs} do; "
                "let them finish, or suspend them"
            )
            _answer(change, Rejected(message=message), batch)
        else:
            self._commit(change, batch)
        while True:
            batch.delete(f"{HELD_KEY}{self._held.popleft().number}")
            if not self._held or not self._decide(self._held[0].change, batch):
                return

    def _decide(self, change: Define, batch: Batch) -> bool:
        """Returns False if admission had to be asked."""
        if refusal := self._refusal(change):
            _answer(change, refusal, batch)
        elif moving := self._moving(change):
            root = self._definitions.root_of(moving[0])
            batch.send(ADMISSION, root, Retire([queue.name for queue in moving]))
            return False
        else:
            self._commit(change, batch)
        return True

    def _refusal(self, change: Define) -> Event | None:
        known, name = self._definitions, change.name
        if isinstance(change.definition, Cohort):
            above = list(known.ancestors(change.definition.parent))
            if name in above:
                cycle = " -> ".join([name, *above[: above.index(name) + 1]])
                return Rejected(message=f"cohorts cannot form a cycle: {cycle}")
            paths = (list(known.ancestors(other)) for other in known.cohorts)
            below = max((path.index(name) for path in paths if name in path), default=0)
            if len(above) + 1 + below > _DEEPEST_TREE:
                return Rejected(message=f"cohorts can nest at most {_DEEPEST_TREE} deep")
        if change.definition is not None:
            return None
        if name not in known.of_kind(change.kind):
            return NotFound(message=f"there is no {change.kind} {name}")
        if (change.kind, name) == ("queue", DEFAULT_QUEUE):
            return Rejected(message=f"queue {name} cannot be deleted; hold it instead")
        if change.kind == "queue" and known.queues[name].private:
            cause = "that would show its finished jobs to everyone"
            way = "delete those, and apply it without private"
            return Rejected(message=f"queue {name} cannot be deleted, since {cause}; first {way}")
        if change.kind == "flavor":
            owners: list[Queue | Cohort] = [*known.queues.values(), *known.cohorts.values()]
            for owner in owners:
                if any(flavor.name == name for flavor in owner.flavors):
                    return Rejected(message=f"{owner.type} {owner.name} has quota on flavor {name}")
        return None

    def _moving(self, change: Define) -> list[Queue]:
        """The queues that would leave their root, which is the same for all."""
        known = self._definitions
        if change.kind not in ("queue", "cohort"):
            return []
        names = list(known.queues) if change.kind == "cohort" else [change.name]
        before = self._roots(names)
        with WhatIf() as what_if:
            old = known.of_kind(change.kind).get(change.name)
            known.set(change.kind, change.name, change.definition)
            what_if.on_rollback(known.set, change.kind, change.name, old)
            after = self._roots(names)
        return [known.queues[name] for name, root in before.items() if after.get(name) != root]

    def _roots(self, names: list[str]) -> dict[str, str]:
        """Of those queues that exist."""
        known = self._definitions
        return {name: known.root_of(known.queues[name]) for name in names if name in known.queues}

    def _commit(self, change: Define, batch: Batch) -> None:
        kind, name, definition = change.kind, change.name, change.definition
        revision = self._definitions.revisions.get((kind, name), 0) + 1 if definition else 0
        defined = Defined(kind, name, definition, revision)
        key, record = self._definitions.learn(defined)
        batch.put(key, record)
        batch.publish(CATALOG, key, record)
        for service in SERVICES:
            for partition in range(self._partitions):
                is_this_one = service == DEDUPER and partition == 0
                if not is_this_one:
                    batch.send(service, partition, defined)
        result = cast(DefinitionResult, f"{kind}_{'applied' if definition else 'deleted'}")
        _answer(change, Redefined(type=result, name=name, revision=revision), batch)


def _answer(change: Define, event: Event, batch: Batch) -> None:
    event.queue = change.name if change.kind == "queue" else None
    event.time, event.request_id = format_instant(batch.now_ms), change.request_id
    batch.publish(EVENTS, change.name, event)
