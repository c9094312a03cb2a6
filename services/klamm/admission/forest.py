"""The trees that one partition serves, built from the definitions."""

from collections import defaultdict
from collections.abc import Iterator

from klamm.admission.accounts import Account
from klamm.admission.flavors import Menu
from klamm.admission.ledger import Ledger, Terms, Tree
from klamm.runtime.core import Seat
from klamm.runtime.definitions import Definitions
from klamm.runtime.routes import route_of
from klamm_schemas.private.messages import Outline
from klamm_schemas.queue import Cohort, Queue


class Forest:
    def __init__(self, seat: Seat, definitions: Definitions) -> None:
        self._seat = seat
        self._definitions = definitions
        self.ledgers: dict[str, Ledger] = {}
        self.trees: dict[str, Tree] = {}
        self.outlines: dict[str, Outline] = {}
        self.retired: set[str] = set()
        self._sources: dict[str, list[object]] = {}

    def ledger(self, name: str) -> Ledger:
        if name not in self.ledgers:
            self.ledgers[name] = Ledger(name)
        return self.ledgers[name]

    def outdated(self) -> Iterator[tuple[str, list[Queue]]]:
        """The roots whose definitions have changed, each with its queues."""
        known = self._definitions
        members: dict[str, list[Queue]] = defaultdict(list, {root: [] for root in self.trees})
        for queue in known.queues.values():
            if queue.name not in self.retired and self._seat.owns(root := known.root_of(queue)):
                members[root].append(queue)
        cohorts: dict[str, list[Cohort]] = defaultdict(list)
        for cohort in known.cohorts.values():
            cohorts[self._top(cohort.name)].append(cohort)
        for root, queues in members.items():
            sources: list[object] = [*queues, *cohorts[root]]
            for queue in queues:
                sources += (known.flavors.get(flavor.name) for flavor in queue.flavors)
            if sources != self._sources.get(root):
                self._sources[root] = sources
                yield root, queues

    def fell(self, root: str) -> None:
        tree = self.trees.pop(root, None)
        for ledger in tree.ledgers.values() if tree else ():
            ledger.serve(None)

    def plant(self, root: str, queues: list[Queue]) -> Tree:
        known, tree = self._definitions, Tree(root, self.outlines)
        cohorts: dict[str, Account] = {}

        def account_of(cohort: str | None) -> Account | None:
            if cohort is not None and cohort not in cohorts:
                defined = known.cohorts.get(cohort)
                parent = account_of(defined.parent) if defined else None
                cohorts[cohort] = Account(defined.quotas() if defined else {}, parent)
            return None if cohort is None else cohorts[cohort]

        # A cohort without queues still lends its own quota to its parent.
        for name in known.cohorts:
            if self._top(name) == root:
                account_of(name)
        terms = [
            Terms(
                q,
                route_of(q.name, known),
                Menu(q, known.flavors),
                Account(q.quotas(), account_of(q.cohort)),
                tree,
            )
            for q in queues
        ]
        *_, top = terms[0].account.lineage()
        top.sum_up(keeping={each.account for each in terms if not each.is_open})
        for each in terms:
            self.ledger(each.queue.name).serve(each)
        self.trees[root] = tree
        return tree

    def _top(self, cohort: str) -> str:
        *_, top = self._definitions.ancestors(cohort)
        return f"cohort/{top}"
