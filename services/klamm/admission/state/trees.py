"""The trees that one partition serves, built from the definitions."""

from collections import defaultdict
from collections.abc import Callable

from klamm.admission.state.accounts import Account
from klamm.admission.state.queues import QueueConfig, QuotaQueue, QuotaTree
from klamm.admission.state.waiting_index import WaitingIndex
from klamm.model.definitions import Definitions
from klamm_schemas.private.messages import NodeKinds
from klamm_schemas.queue import Cohort, Queue


class QuotaTrees:
    def __init__(self, definitions: Definitions, owns: Callable[[str], bool]) -> None:
        self._definitions = definitions
        self._owns = owns
        self.queues: dict[str, QuotaQueue] = {}
        self.by_root: dict[str, QuotaTree] = {}
        self.indexes: dict[str, WaitingIndex] = {}
        """By root."""
        self.node_kinds: dict[str, NodeKinds] = {}
        """By pool."""
        self.retired: set[str] = set()
        """The queues that were given up, to be deleted or to move to another root."""
        self._built_from: dict[str, list[object]] = {}

    def queue(self, name: str) -> QuotaQueue:
        if name not in self.queues:
            self.queues[name] = QuotaQueue(name)
        return self.queues[name]

    def take_outdated(self) -> dict[str, list[Queue]]:
        """The roots whose definitions have changed since the last call, each with its queues."""
        known = self._definitions
        queues_of: dict[str, list[Queue]] = {root: [] for root in self.by_root}
        for queue in known.queues.values():
            root = known.root_of(queue)
            if queue.name not in self.retired and self._owns(root):
                queues_of.setdefault(root, []).append(queue)
        cohorts_of: dict[str, list[Cohort]] = defaultdict(list)
        for cohort in known.cohorts.values():
            cohorts_of[known.root_of_cohort(cohort.name)].append(cohort)

        outdated = {}
        for root, queues in queues_of.items():
            flavors = [known.flavors.get(each.name) for queue in queues for each in queue.flavors]
            sources: list[object] = [*queues, *cohorts_of[root], *flavors]
            if sources != self._built_from.get(root):
                self._built_from[root] = sources
                outdated[root] = queues
        return outdated

    def remove(self, root: str) -> QuotaTree | None:
        self.indexes.pop(root, None)
        return self.by_root.pop(root, None)

    def build(self, root: str, queues: list[Queue]) -> QuotaTree:
        known = self._definitions
        tree = QuotaTree(root, self.node_kinds)
        cohorts: dict[str, Account] = {}
        # A cohort without queues still lends its own quota to its parent.
        for name in known.cohorts:
            if known.root_of_cohort(name) == root:
                self._account_of(name, cohorts)
        configs = []
        for queue in queues:
            account = Account(queue.quotas(), self._account_of(queue.cohort, cohorts))
            configs.append(QueueConfig(queue, known, account, tree))
        closed = {config.account for config in configs if not config.is_open}
        configs[0].account.root.sum_up(not_lending=closed)
        for config in configs:
            self.queue(config.definition.name).configure(config)
        self.by_root[root] = tree
        self.indexes[root] = WaitingIndex(tree)
        return tree

    def _account_of(self, cohort: str | None, made: dict[str, Account]) -> Account | None:
        if cohort is None:
            return None
        if cohort not in made:
            if defined := self._definitions.cohorts.get(cohort):
                made[cohort] = Account(defined.quotas(), self._account_of(defined.parent, made))
            else:
                made[cohort] = Account({}, None)
        return made[cohort]
