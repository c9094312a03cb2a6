"""The trees that one partition serves, built from the definitions."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from klamm.admission import evictions
from klamm.admission.accounts import Account
from klamm.admission.filing import Filing
from klamm.admission.flavors import Menu, Shape
from klamm.admission.ledger import Ledger, Terms, Tree
from klamm.admission.reasons import wait_of
from klamm.model.definitions import Definitions
from klamm.model.routes import route_of
from klamm.runtime.core import PartitionId
from klamm_schemas.private.messages import Outline, Wait
from klamm_schemas.private.records import Assignment
from klamm_schemas.queue import Cohort, Queue


class Renewal(NamedTuple):
    roots: list[str]
    queues: list[str]
    jobs: list[Assignment]
    """Those whose answers have changed."""


class Forest:
    def __init__(self, partition: PartitionId, definitions: Definitions) -> None:
        self._partition = partition
        self._definitions = definitions
        self.ledgers: dict[str, Ledger] = {}
        self.trees: dict[str, Tree] = {}
        self.filings: dict[str, Filing] = {}
        self.outlines: dict[str, Outline] = {}
        self.retired: set[str] = set()
        self._sources: dict[str, list[object]] = {}

    def ledger(self, name: str) -> Ledger:
        if name not in self.ledgers:
            self.ledgers[name] = Ledger(name)
        return self.ledgers[name]

    def renew(self) -> Renewal:
        """Build anew each tree whose definitions have changed."""
        outdated = dict(self._outdated())
        felled = [self.trees.pop(root) for root in outdated if root in self.trees]
        ledgers = {q.name: self.ledger(q.name) for queues in outdated.values() for q in queues}
        jobs: list[Assignment] = []
        for tree in felled:
            del self.filings[tree.root]
            ledgers |= tree.ledgers
            # They may no longer fit. Those that do are made again in the next pass.
            for job in list(tree.promised.values()):
                with tree.ledgers[job.queue].changing(job):
                    job.promised = 0
                jobs.append(job)
        before = {name: _waits(ledger) for name, ledger in ledgers.items()}
        for ledger in ledgers.values():
            ledger.serve(None)
        for root, queues in outdated.items():
            jobs += evictions.enforce(self._plant(root, queues)) if queues else ()
        for name, ledger in ledgers.items():
            for shape, wait in _waits(ledger).items():
                if wait != before[name][shape]:
                    jobs += (ledger.jobs[uid] for *_, uid in ledger.lines[shape])
        return Renewal(list(outdated), list(ledgers), jobs)

    def _outdated(self) -> Iterator[tuple[str, list[Queue]]]:
        """The roots whose definitions have changed, each with its queues."""
        known = self._definitions
        members: dict[str, list[Queue]] = defaultdict(list, {root: [] for root in self.trees})
        for queue in known.queues.values():
            if queue.name not in self.retired and self._partition.owns(
                root := known.root_of(queue)
            ):
                members[root].append(queue)
        cohorts: dict[str, list[Cohort]] = defaultdict(list)
        for cohort in known.cohorts.values():
            cohorts[known.root_of_cohort(cohort.name)].append(cohort)
        for root, queues in members.items():
            sources: list[object] = [*queues, *cohorts[root]]
            for queue in queues:
                sources += (known.flavors.get(flavor.name) for flavor in queue.flavors)
            if sources != self._sources.get(root):
                self._sources[root] = sources
                yield root, queues

    def _plant(self, root: str, queues: list[Queue]) -> Tree:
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
            if known.root_of_cohort(name) == root:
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
        self.trees[root], self.filings[root] = tree, Filing(tree)
        return tree


def _waits(ledger: Ledger) -> dict[Shape, Wait]:
    shapes = (shape for shape in ledger.lines if shape.held is None)
    return {shape: wait_of(shape, ledger.name, ledger.terms) for shape in shapes}
