"""One pool: its nodes, its queues, and their jobs that wait for room or are unschedulable.

A shape that found no room is not tried again until a node that suits it has some, so a full pool
costs nothing to keep waiting.
"""

from collections.abc import Iterator
from itertools import chain

from klamm.model.backfill import run_time_class
from klamm.model.budgets import drawn_on
from klamm.model.definitions import Definitions
from klamm.model.numbers import earliest
from klamm.model.run_times import predict_ms, remember
from klamm.runtime.errors import InvariantError
from klamm.scheduler.state.drains import PlannedDrains
from klamm.scheduler.state.evidence import Evidence
from klamm.scheduler.state.holds import Hold, Holds
from klamm.scheduler.state.jobs import Job, NodeKey, Placement
from klamm.scheduler.state.nodes import Node, Nodes
from klamm.scheduler.state.past_uses import PastUses
from klamm.scheduler.state.queues import Line, LineKind, PoolQueue, Shape
from klamm.scheduler.state.recent_shapes import RecentShapes
from klamm.scheduler.state.retries import Retries
from klamm.scheduler.state.shares import Shares
from klamm.scheduler.state.spans import Spans
from klamm.scheduler.state.waiting_index import WaitingIndex
from klamm_schemas.private.messages import Wait
from klamm_schemas.private.proposals import Propose
from klamm_schemas.private.spec import Amounts, Needs
from klamm_schemas.queue import Queue

_MOST_RUN_TIMES = 10_000


class Pool:
    def __init__(self, name: str, definitions: Definitions) -> None:
        self.name = name
        self._definitions = definitions
        self.nodes = Nodes(name)
        self.nodes_changed = False
        self.holds = Holds()
        self.drains = PlannedDrains()
        self.retries = Retries(self.nodes, self.drains)
        self.evidence = Evidence()
        self.recent_shapes = RecentShapes()
        self.last_run_ms: dict[tuple[str, Needs], int] = {}
        """By queue and needs. It stands in for a prediction where a job began without any."""
        self.leaving: dict[Placement, None] = {}
        """The placements that have been told to stop, in that order."""
        self.leader_ports: set[int] = set()
        self.freed: dict[NodeKey, None] = {}
        """The nodes that have more room than at the last cycle."""

        self.queues: dict[str, PoolQueue] = {}
        self.waiting: dict[str, PoolQueue] = {}
        """The queues that have lines."""
        self.changed_queues: set[str] = set()
        """Those whose share or lines may have changed."""
        self.shares = Shares(definitions)
        self.past_uses = PastUses(name, definitions, self.shares, self._held_by)
        self.index = WaitingIndex(self.shares.top)
        self._shapes: dict[tuple[Needs, frozenset[str]], Shape] = {}
        self._to_review: dict[Job, None] = {}
        self.has_moved_jobs = False
        """Whether a job has changed its line, so that a cycle under way may have missed it."""

        self.proposals: list[Propose] = []
        """Those that are to be answered in this step."""
        self.proposers: set[int] = set()
        """The partitions of admission that have had an answer since they last heard of a change."""
        self.room_changed = False

        # What a cycle notes, to save the next ones work. Losing any of it changes no placement.
        self.open_shapes: set[Shape] = set()
        """The shapes for which there may be room."""
        self.replan_at_ms = 0
        """When the reservations are next worked out, if anybody wants room then."""
        self.next_search_ms = 0
        """When the lines that back off search for victims again."""
        self.wake_at_ms: int | None = None

    def wake_by(self, at_ms: int | None) -> None:
        self.wake_at_ms = earliest(self.wake_at_ms, at_ms)

    # Queues.

    def definition_of(self, name: str) -> Queue:
        return self._definitions.queue_or_default(name)

    def changing_queue(self, name: str) -> PoolQueue:
        """The queue, for a caller that changes it."""
        if name not in self.queues:
            self.queues[name] = PoolQueue(name, self._definitions)
            self.shares.add(self.queues[name])
        self.changed_queues.add(name)
        return self.queues[name]

    def take_changed_queues(self) -> list[str]:
        """Call this after a cycle. It also drops the queues that have nothing here any more."""
        names = sorted(self.changed_queues)
        self.changed_queues = set()
        self.index.invalidate(names, self.waiting)
        for name in names:
            if name in self.queues and self.queues[name].is_idle:
                self.queues.pop(name).leave()
        return names

    def update_shares(self, now_ms: int) -> None:
        queues, past_uses = self.queues.values(), self.past_uses.by_queue.values()
        self.changed_queues.update(self.shares.recount_if_due(queues, past_uses, now_ms))

    def wake_for_shares(self, at_ms: int | None) -> None:
        """Time alone moves them, which matters only while attempts run."""
        if at_ms is not None and any(queue.placements for queue in self.queues.values()):
            self.wake_by(at_ms)

    def set_spent(self, queue: str, spent: tuple[str, ...]) -> None:
        """Its jobs that need one of these resources stand in no line."""
        if spent == self.past_uses.spent.get(queue, ()):
            return
        self.past_uses.spent[queue] = spent
        for job, shape in self._enqueued():
            if job.demand.queue == queue:
                self._update_line(job, shape)

    def is_out_of_budget(self, job: Job) -> bool:
        spent = self.past_uses.spent.get(job.demand.queue)
        return bool(spent and drawn_on(job.needs.resources_milli, spent))

    def _held_by(self, name: str) -> Iterator[Amounts]:
        """By each attempt of the queue that is on a node."""
        staying = self.queues[name].placements.values() if name in self.queues else ()
        for placement in chain(*(each.values() for each in staying), self.leaving):
            if placement.job and placement.job.demand.queue == name:
                yield placement.record.resources_milli

    def update_index(self, now_ms: int) -> None:
        """Call this before a cycle."""
        index = self.index
        index.invalidate(self.changed_queues, self.waiting)
        if now_ms >= self.next_search_ms:
            index.invalidate(list(index.backing_off), self.waiting)
        index.index_quiet_queues(self.nodes.total, now_ms)
        if index.backing_off:
            self.wake_by(self.next_search_ms)

    # Jobs that wait.

    def enqueue(self, job: Job) -> None:
        """A job must be dequeued before its queue or its priority changes."""
        demand, needs = job.demand, job.work.needs
        if not (demand.spans or demand.unschedulable):
            return
        too_late = self.drains.too_late_for(job.work.runtime_ms)
        shape = self._shapes.get((needs, too_late))
        if shape is None:
            unschedulable = self.nodes.why_unschedulable_in_time(needs, too_late)
            shape = self._shapes[needs, too_late] = Shape(needs, unschedulable, too_late=too_late)
            self.open_shapes.add(shape)
        shape.jobs[job.uid] = job
        job.shape = shape
        if shape.unschedulable or demand.unschedulable:
            self._to_review[job] = None
        self._update_line(job, shape)

    def dequeue(self, job: Job) -> None:
        shape, job.shape = job.shape, None
        if shape is None:
            return
        self._leave_line(job)
        self._to_review.pop(job, None)
        self.retries.jobs.pop(job, None)
        del shape.jobs[job.uid]
        if not shape.jobs:
            del self._shapes[shape.needs, shape.too_late]
            self.open_shapes.discard(shape)

    def requeue(self, job: Job) -> None:
        """Some of its waiting attempts have been leased or promised room, or lost a promise."""
        if job.demand.spans:
            self._update_line(job, _shape_of(job))
        else:
            self.dequeue(job)

    def set_demand(self, job: Job, spans: Spans, queue: str, priority: int) -> None:
        demand = job.demand
        is_moving = (queue, priority) != (demand.queue, demand.priority)
        # A job that only asks for more stays in its line, which may have the reservation.
        if is_moving or not spans:
            self.dequeue(job)
        demand.spans = spans
        while (promised := self.holds.promised(job)) and (is_moving or promised > job.pending):
            self._take_back_promise(self.holds.promises[job.uid][-1])
        if is_moving:
            self._move(job, queue, priority)
        self.enqueue(job)

    def set_least(self, job: Job, least: int) -> None:
        if least == job.demand.least:
            return
        self.dequeue(job)
        for hold in list(self.holds.promises.get(job.uid, ())):
            self._take_back_promise(hold)
        job.set_least(least)
        self.enqueue(job)

    def only_line(self) -> Line | None:
        """None unless all jobs that wait for room stand in one."""
        if len(self.waiting) != 1:
            return None
        (queue,) = self.waiting.values()
        return next(iter(queue.lines.values())) if len(queue.lines) == 1 else None

    def _enqueued(self) -> list[tuple[Job, Shape]]:
        return [(job, shape) for shape in self._shapes.values() for job in shape.jobs.values()]

    def follow_drains(self, now_ms: int) -> None:
        """As a drain comes nearer, its node is too late for ever shorter jobs."""
        if not self.drains.advance(now_ms):
            return
        for job, shape in self._enqueued():
            if shape.too_late is not self.drains.too_late_for(job.work.runtime_ms):
                self.dequeue(job)
                self.enqueue(job)

    def jobs_to_review(self) -> Iterator[tuple[Job, Wait | None]]:
        """The jobs that may have become unschedulable or stopped being so, each with the cause."""
        if self.nodes_changed:
            self.nodes_changed = False
            self.open_shapes = set(self._shapes.values())
            self.changed_queues.update(self.queues)
            self.retries.note_nodes_changed()
            for job in list(self.retries.jobs):
                self._update_line(job, _shape_of(job))
            for shape in self._shapes.values():
                unschedulable = self.nodes.why_unschedulable_in_time(shape.needs, shape.too_late)
                if unschedulable != shape.unschedulable:
                    shape.unschedulable = unschedulable
                    self._to_review |= dict.fromkeys(shape.jobs.values())
        while self._to_review:
            job, _ = self._to_review.popitem()
            yield job, _shape_of(job).unschedulable

    def _move(self, job: Job, queue: str, priority: int) -> None:
        staying = [placement for placement in job.placements.values() if not placement.is_leaving]
        for placement in staying:
            self.changing_queue(job.demand.queue).remove_placement(job, placement)
        job.demand.queue, job.demand.priority = queue, priority
        for placement in staying:
            self.changing_queue(queue).add_placement(job, placement)

    def _update_line(self, job: Job, shape: Shape) -> None:
        if not self._wants_room(job):
            self._leave_line(job)
            return
        if job.demand.failed_on or job.avoided or shape.too_late:
            self._update_avoided(job, shape)
        if job.line:
            return
        queue = self.waiting[job.demand.queue] = self.changing_queue(job.demand.queue)
        length_class = run_time_class(job.demand.expected_ms)
        kind = LineKind(shape, job.work.runtime_ms, length_class, job.avoided)
        if kind not in queue.lines:
            queue.lines[kind] = Line(queue, kind)
        line = job.line = queue.lines[kind]
        line.ranks.add(job.rank)

    def _wants_room(self, job: Job) -> bool:
        """Whether it has attempts that could start, and that are not promised room."""
        if self.is_out_of_budget(job):
            return False
        promised = self.holds.promised(job)
        if job.demand.least > 1:
            return job.pending >= job.demand.least and not promised
        return bool(job.demand.spans) and not (promised and promised >= job.pending)

    def _update_avoided(self, job: Job, shape: Shape) -> None:
        """A retry that waits for another node has its own line, and so holds up no other job."""
        self.retries.jobs[job] = None
        failed_on = self.retries.avoided_by_job(job)
        avoided = failed_on | shape.too_late if failed_on else shape.too_late
        if avoided != job.avoided:
            job.avoided = avoided
            self._leave_line(job)
            self.has_moved_jobs = True

    def _leave_line(self, job: Job) -> None:
        line, job.line = job.line, None
        if line is None:
            return
        line.ranks.remove(job.rank)
        self.changed_queues.add(line.queue.name)
        if not line.ranks:
            del line.queue.lines[line.kind]
        if not line.queue.lines:
            del self.waiting[line.queue.name]

    # Holds. Promised attempts count toward their queue's share at once, or it would ask for more.

    def add_hold(self, hold: Hold) -> None:
        self.holds.add(hold)
        if hold.kind == "promise":
            self.changing_queue(hold.job.demand.queue).charge(hold.job, hold.job.members)
            self.requeue(hold.job)

    def remove_hold(self, hold: Hold) -> None:
        if hold.kind == "promise":
            self._take_back_promise(hold)
            self.requeue(hold.job)
        else:
            self.holds.remove(hold)
        if hold.forecast is None:
            self.room_changed = True

    def end_pauses(self, job: Job, count: int | None = None) -> None:
        for hold in self.holds.pauses.get(job.uid, [])[:count]:
            self.remove_hold(hold)

    def _take_back_promise(self, hold: Hold) -> None:
        self.holds.remove(hold)
        self.changing_queue(hold.job.demand.queue).charge(hold.job, -hold.job.members)

    # Placements.

    def add_placement(self, placement: Placement) -> None:
        self.nodes.add_placement(placement)
        self.room_changed = True
        if placement.record.leader_port is not None:
            self.leader_ports.add(placement.record.leader_port)
        if placement.job and not placement.is_leaving:
            self.changing_queue(placement.job.demand.queue).add_placement(placement.job, placement)
        else:
            self.leaving[placement] = None

    def mark_leaving(self, placement: Placement) -> None:
        """It leaves its queue's share at once, and its node only when it is gone."""
        job = placement.job
        if job and placement not in self.leaving:
            self.changing_queue(job.demand.queue).remove_placement(job, placement)
            self.leaving[placement] = None

    def remove_placement(self, placement: Placement) -> None:
        self.mark_leaving(placement)
        del self.leaving[placement]
        self.nodes.remove_placement(placement)
        self.room_changed = True
        if placement.record.leader_port is not None:
            self.leader_ports.discard(placement.record.leader_port)
        self.freed[placement.node] = None

    def note_run_time(self, job: Job, run_time_ms: int) -> None:
        if len(self.last_run_ms) > _MOST_RUN_TIMES:
            self.last_run_ms.clear()
        self.last_run_ms[job.demand.queue, job.needs] = run_time_ms
        if job.work.is_wide:
            job.run_times_ms = remember(job.run_times_ms, run_time_ms)
            job.demand.expected_ms = predict_ms(job.run_times_ms, job.work.runtime_ms)

    # Nodes.

    def freed_nodes(self) -> list[Node]:
        return [self.nodes.by_key[key] for key in self.freed if key in self.nodes.by_key]

    def open_shapes_that_fit(self, nodes: list[Node]) -> None:
        if not nodes:
            return
        for shape in self._shapes.values():
            if shape not in self.open_shapes and any(node.has_room(shape.needs) for node in nodes):
                self.open_shapes.add(shape)

    def remove_node(self, key: NodeKey) -> None:
        for hold in list(self.holds.on.get(self.nodes.by_key[key], ())):
            self.remove_hold(hold)
        self.nodes.remove(key)


def _shape_of(job: Job) -> Shape:
    if job.shape is None:
        raise InvariantError(f"job {job.uid} does not wait in its pool")
    return job.shape
