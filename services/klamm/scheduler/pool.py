"""One pool: its nodes, its queues, and their jobs that wait for room or that no node could hold.

A shape that found no room is not tried again until a node that suits it has some, so a full pool
costs nothing to keep waiting.
"""

from collections import Counter
from collections.abc import Iterator

from klamm.model.definitions import Definitions
from klamm.scheduler.filing import Filing
from klamm.scheduler.holds import Hold, Holds
from klamm.scheduler.jobs import NodeKey, Occupant, PostedJob
from klamm.scheduler.nodes import Host, Nodes
from klamm.scheduler.packing import Packing
from klamm.scheduler.seating import Seating
from klamm.scheduler.tenants import Line, Shape, Tenant
from klamm_schemas.private.messages import Span, Wait
from klamm_schemas.private.spec import Needs


class Pool:
    def __init__(self, name: str, definitions: Definitions) -> None:
        self.name = name
        self._definitions = definitions
        self.nodes = Nodes(name)
        self.holds = Holds()
        self.packing = Packing()
        self.seating = Seating(self.nodes, self.holds, self.packing)
        self.tenants: dict[str, Tenant] = {}
        self.waiting: dict[str, Tenant] = {}
        """The tenants that have lines."""
        self.touched: set[str] = set()
        """The queues whose share or lines may have changed."""
        self.filing = Filing()
        self.passes_since_overdue = 0
        self.rest_ends_ms = 0
        """When the lines that rest search for victims again."""
        self.leaving: dict[Occupant, None] = {}
        self.promises: dict[PostedJob, list[Hold]] = {}
        self.open: set[Shape] = set()
        """The shapes for which there may be room."""
        self.leader_ports: set[int] = set()
        self.wake_at_ms: int | None = None
        self._shapes: dict[Needs, Shape] = {}
        self._shape_of: dict[PostedJob, Shape] = {}
        self._line_of: dict[PostedJob, Line] = {}
        self._freed: dict[NodeKey, None] = {}
        self.nodes_changed = False
        self._to_review: dict[PostedJob, None] = {}

    def tenant(self, name: str) -> Tenant:
        """For changing."""
        if name not in self.tenants:
            self.tenants[name] = Tenant(name, self._definitions)
        self.touched.add(name)
        return self.tenants[name]

    def take_touched(self) -> list[str]:
        """After a pass. Also drops the queues that have nothing here any more."""
        names, self.touched = sorted(self.touched), set()
        self.filing.loosen(names, self.waiting)
        for name in names:
            if name in self.tenants and not (self.tenants[name].attempts or name in self.waiting):
                del self.tenants[name]
        return names

    # Jobs that wait.

    def enqueue(self, job: PostedJob) -> None:
        """A job must be dequeued before its queue or its priority changes."""
        demand, needs = job.demand, job.work.needs
        if not (demand.spans or demand.parked):
            return
        if (shape := self._shapes.get(needs)) is None:
            shape = self._shapes[needs] = Shape(needs, self.nodes.obstacle(needs))
            self.open.add(shape)
        shape.jobs[job.uid], self._shape_of[job] = job, shape
        if shape.obstacle or demand.parked:
            self._to_review[job] = None
        self._stand(job, shape)

    def dequeue(self, job: PostedJob) -> None:
        if (shape := self._shape_of.pop(job, None)) is None:
            return
        self._step_out(job)
        self._to_review.pop(job, None)
        del shape.jobs[job.uid]
        if not shape.jobs:
            del self._shapes[shape.needs]
            self.open.discard(shape)

    def set_demand(self, job: PostedJob, spans: list[Span], queue: str, priority: int) -> None:
        demand = job.demand
        is_moving = (queue, priority) != (demand.queue, demand.priority)
        # A job that only asks for more stays in its line, which may have the reservation.
        if is_moving or not spans:
            self.dequeue(job)
        demand.spans = spans
        while job.promised and (is_moving or job.promised > job.pending):
            self._unpromise(self.promises[job][-1])
        moving = [o for o in job.leased.values() if not o.is_leaving] if is_moving else []
        for occupant in moving:
            self.tenant(demand.queue).dismiss(job, occupant)
        demand.queue, demand.priority = queue, priority
        for occupant in moving:
            self.tenant(queue).admit(job, occupant)
        self.enqueue(job)

    def took(self, job: PostedJob) -> None:
        """Some of its waiting attempts have been leased or promised, or are so no more."""
        if not job.demand.spans:
            self.dequeue(job)
        else:
            self._stand(job, self._shape_of[job])

    def line_of(self, job: PostedJob) -> Line | None:
        return self._line_of.get(job)

    def reviews(self) -> Iterator[tuple[PostedJob, Wait | None]]:
        """Yield the jobs that may need parking or unparking, each with what stands in its way."""
        if self.nodes_changed:
            self.nodes_changed = False
            self.open = set(self._shapes.values())
            self.touched.update(self.tenants)
            for shape in self._shapes.values():
                obstacle = self.nodes.obstacle(shape.needs)
                if obstacle != shape.obstacle:
                    shape.obstacle = obstacle
                    self._to_review |= dict.fromkeys(shape.jobs.values())
        while self._to_review:
            job, _ = self._to_review.popitem()
            yield job, self._shape_of[job].obstacle

    def _stand(self, job: PostedJob, shape: Shape) -> None:
        if not job.demand.spans or (job.promised and job.promised >= job.pending):
            self._step_out(job)
            return
        if job in self._line_of:
            return
        tenant = self.waiting[job.demand.queue] = self.tenant(job.demand.queue)
        kind = shape, job.work.runtime_ms
        if kind not in tenant.lines:
            tenant.lines[kind] = Line(tenant, shape, kind)
        self._line_of[job] = tenant.lines[kind]
        tenant.lines[kind].ranks.add(job.rank)

    def _step_out(self, job: PostedJob) -> None:
        if line := self._line_of.pop(job, None):
            line.ranks.remove(job.rank)
            self.touched.add(line.tenant.name)
            if not line.ranks:
                del line.tenant.lines[line.kind]
            if not line.tenant.lines:
                del self.waiting[line.tenant.name]

    # Promises. Those attempts count toward their queue's share at once, or it would ask for more.

    def promise(self, hold: Hold) -> None:
        job = hold.job
        self.holds.add(hold)
        self.promises.setdefault(job, []).append(hold)
        job.promised += job.members
        self.tenant(job.demand.queue).charge(job, job.members)
        self.took(job)

    def revoke_promise(self, hold: Hold) -> None:
        self._unpromise(hold)
        self.took(hold.job)

    def _unpromise(self, hold: Hold) -> None:
        job = hold.job
        self.holds.remove(hold)
        self.promises[job].remove(hold)
        if not self.promises[job]:
            del self.promises[job]
        job.promised -= job.members
        self.tenant(job.demand.queue).charge(job, -job.members)

    # Attempts on nodes.

    def arrive(self, occupant: Occupant) -> None:
        self.nodes.charge(occupant, 1)
        if occupant.placement.leader_port is not None:
            self.leader_ports.add(occupant.placement.leader_port)
        if occupant.job and not occupant.is_leaving:
            self.tenant(occupant.job.demand.queue).admit(occupant.job, occupant)
        else:
            self.leaving[occupant] = None

    def dismiss(self, occupant: Occupant) -> None:
        """It leaves its queue's share at once, and its node only when it is gone."""
        if occupant.job and occupant not in self.leaving:
            self.tenant(occupant.job.demand.queue).dismiss(occupant.job, occupant)
            self.leaving[occupant] = None

    def depart(self, occupant: Occupant) -> None:
        self.dismiss(occupant)
        del self.leaving[occupant]
        self.nodes.charge(occupant, -1)
        self.leader_ports.discard(occupant.placement.leader_port or 0)
        self._freed[occupant.node] = None

    def pause(self, job: PostedJob, key: NodeKey) -> bool:
        """Keep the room that an attempt has left, if another job could take it only because the
        next index is a round trip away. Returns whether it is kept."""
        is_at_risk = job.work.is_wide and bool(self.waiting) and not job.demand.spans
        if is_at_risk and (host := self.nodes.hosts.get(key)):
            self.holds.add(Hold("pause", job, Counter([host])))
            return True
        return False

    def freed_hosts(self) -> Iterator[Host]:
        """The nodes that have more room than at the last pass. Opens the shapes that fit them."""
        freed = [self.nodes.hosts[key] for key in self._freed if key in self.nodes.hosts]
        for shape in self._shapes.values() if freed else ():
            if shape not in self.open and any(host.has_room(shape.needs) for host in freed):
                self.open.add(shape)
        yield from freed
        # Not before, since the pass may be cut short.
        self._freed.clear()

    # Nodes.

    def unlist_node(self, key: NodeKey) -> None:
        for hold in list(self.holds.on.get(self.nodes.hosts[key], ())):
            if hold.kind == "promise":
                self.revoke_promise(hold)
            else:
                self.holds.remove(hold)
        self.nodes.remove(key)
