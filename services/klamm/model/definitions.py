"""A partition's copy of the queues and the other definitions.

Deduper partition 0 owns them, and sends each change to every partition of every service.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from klamm_schemas.codec import decode
from klamm_schemas.private.messages import Defined
from klamm_schemas.private.records import DefinitionRecord
from klamm_schemas.queue import (
    FORMS,
    Alias,
    Cohort,
    Definition,
    Flavor,
    Kind,
    NodeTopology,
    PriorityClass,
    Queue,
)

DEFINITION_KEYS = tuple(f"~{kind}/" for kind in FORMS)
DEFAULT_QUEUE = "default"
"""Exists from the start, and is stored only once it changes."""


def definition_key(kind: Kind, name: str) -> str:
    return f"~{kind}/{name}"


class Definitions:
    def __init__(self) -> None:
        self.queues = {DEFAULT_QUEUE: Queue(name=DEFAULT_QUEUE)}
        self.cohorts: dict[str, Cohort] = {}
        self.flavors: dict[str, Flavor] = {}
        self.aliases: dict[str, Alias] = {}
        self.priority_classes: dict[str, PriorityClass] = {}
        self.topologies: dict[str, NodeTopology] = {}
        self.revisions: dict[tuple[Kind, str], int] = {}
        self._weighted_roots: frozenset[str] | None = None

    def restore(self, records: Mapping[str, bytes]) -> None:
        """Picks its own from among all of a partition's records."""
        for key, value in records.items():
            if key.startswith(DEFINITION_KEYS):
                record = decode(DefinitionRecord, value)
                kind, name = record.definition.type, record.definition.name
                self.set(kind, name, record.definition)
                self.revisions[kind, name] = record.revision

    def learn(self, change: Defined) -> tuple[str, DefinitionRecord | None]:
        """Returns the key and the record for the caller to store. A deletion has no record."""
        self.set(change.kind, change.name, change.definition)
        key = definition_key(change.kind, change.name)
        if change.definition is None:
            self.revisions.pop((change.kind, change.name), None)
            return key, None
        self.revisions[change.kind, change.name] = change.revision
        return key, DefinitionRecord(definition=change.definition, revision=change.revision)

    def of_kind(self, kind: Kind) -> dict[str, Any]:
        tables: dict[Kind, dict[str, Any]] = {
            "queue": self.queues,
            "cohort": self.cohorts,
            "flavor": self.flavors,
            "alias": self.aliases,
            "priority_class": self.priority_classes,
            "topology": self.topologies,
        }
        return tables[kind]

    def set(self, kind: Kind, name: str, definition: Definition | None) -> None:
        if kind == "cohort":
            self._weighted_roots = None
        if definition is None:
            self.of_kind(kind).pop(name, None)
        else:
            self.of_kind(kind)[name] = definition

    def resolve(self, name: str, namespace: str | None) -> str:
        """The queue that a job means. An alias hides a queue of the same name."""
        alias = self.aliases.get(f"{namespace}.{name}") if namespace else None
        alias = alias or self.aliases.get(name)
        return alias.queue if alias else name

    def ancestors(self, cohort: str | None) -> Iterator[str]:
        """The cohort, then those above it."""
        while cohort is not None:
            yield cohort
            cohort = self.cohorts[cohort].parent if cohort in self.cohorts else None

    def root_of(self, queue: Queue) -> str:
        """Names the queues that one admission partition must serve together."""
        return f"queue/{queue.name}" if queue.cohort is None else self.root_of_cohort(queue.cohort)

    def root_of_cohort(self, cohort: str) -> str:
        *_, top = self.ancestors(cohort)
        return f"cohort/{top}"

    def has_weights(self, queue: Queue) -> bool:
        """Whether any cohort of its tree has one."""
        if self._weighted_roots is None:
            weighted = (name for name, each in self.cohorts.items() if each.weight is not None)
            self._weighted_roots = frozenset(map(self.root_of_cohort, weighted))
        return bool(self._weighted_roots) and self.root_of(queue) in self._weighted_roots

    def queue_or_default(self, name: str) -> Queue:
        """A job may reach a scheduler before its queue's definition does."""
        return self.queues.get(name) or Queue(name=name)
