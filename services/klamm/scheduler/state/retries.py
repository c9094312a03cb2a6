"""Which nodes the waiting retries of a pool keep off.

A retry keeps off the nodes on which its index has failed, as long as other nodes could hold it. If
none could, it gives up its oldest objection first.
"""

from klamm.scheduler.state.drains import PlannedDrains
from klamm.scheduler.state.jobs import NO_NODES, Job
from klamm.scheduler.state.nodes import Nodes
from klamm_schemas.private.spec import Needs

_MOST_NODES_OF_A_GANG = 8
_MOST_REMEMBERED = 10_000


class Retries:
    def __init__(self, nodes: Nodes, drains: PlannedDrains) -> None:
        self._nodes = nodes
        self._drains = drains
        self.jobs: dict[Job, None] = {}
        """The waiting jobs that have had a retry among their waiting attempts."""
        self._avoidable: dict[tuple[Needs, frozenset[str], tuple[str, ...]], frozenset[str]] = {}

    def note_nodes_changed(self) -> None:
        self._avoidable.clear()

    def avoided_by_job(self, job: Job) -> frozenset[str]:
        """The names of the nodes that none of its waiting attempts may take."""
        failed_on = job.demand.failed_on
        if job.needs.gang:
            names = dict.fromkeys(name for each in failed_on.values() for name in each)
            return self._avoided(job, tuple(names)[-_MOST_NODES_OF_A_GANG:])
        if len(failed_on) < job.pending:
            return NO_NODES
        histories = set(failed_on.values())
        return frozenset.intersection(*(self._avoided(job, each) for each in histories))

    def avoided_by_index(self, job: Job, index: int) -> frozenset[str]:
        return self._avoided(job, job.demand.failed_on.get(index, ()))

    def _avoided(self, job: Job, failed_on: tuple[str, ...]) -> frozenset[str]:
        if not failed_on:
            return NO_NODES
        too_late = self._drains.too_late_for(job.work.runtime_ms)
        key = job.needs, too_late, failed_on
        if (avoided := self._avoidable.get(key)) is not None:
            return avoided
        avoided = frozenset(failed_on)
        if self._nodes.why_unschedulable(job.needs, without=avoided | too_late):
            avoided = self._avoided(job, failed_on[1:])
        if len(self._avoidable) > _MOST_REMEMBERED:
            self._avoidable.clear()
        self._avoidable[key] = avoided
        return avoided
