"""Finds attempts whose room a waiting job may have, and proves that it would then fit.

| The victim is             | The preemptor's queue needs | The victim's priority |
|---------------------------|-----------------------------|-----------------------|
| in the same queue         | `within_queue`              | is lower              |
| in the same cohort tree   | `reclaim_within_cohort`     | is lower              |
| borrowing in that tree    | the same, set to `any`      | is no higher          |
| in a queue above its share| `for_fair_share`            | is no higher          |

Another queue keeps what is within its nominal quota. For fair share, it must also end up no lower
than the preemptor's, which it was above before. So it can never preempt back.

A search charges the tenants as if its plan were carried out, and undoes that before it returns.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from fractions import Fraction
from itertools import chain
from typing import NamedTuple

from klamm.runtime.core import earliest
from klamm.scheduler.jobs import Occupant, PostedJob
from klamm.scheduler.nodes import Host
from klamm.scheduler.pool import Pool
from klamm.scheduler.room import Room
from klamm.scheduler.standings import Standings
from klamm.scheduler.tenants import Line, Tenant

_PLANS_COMPARED = 16


class Victim(NamedTuple):
    """One attempt, or a whole gang."""

    priority: int
    waste: float
    """The work that is lost: milliseconds, times its share of the pool."""
    job: PostedJob
    occupants: list[Occupant]


class Plan(NamedTuple):
    members: Counter[Host]
    victims: list[Victim]

    @property
    def cost(self) -> tuple[float, float, int]:
        highest = max((victim.priority for victim in self.victims), default=-float("inf"))
        return highest, sum(victim.waste for victim in self.victims), len(self.victims)


class Search:
    def __init__(self, line: Line, pool: Pool, standings: Standings, now_ms: int) -> None:
        self._line = line
        self._job = line.head
        self._own = line.tenant
        self._tenants = pool.tenants
        self._nodes = pool.nodes
        self._holds = pool.holds
        self._leaving = pool.leaving
        self._standings = standings
        self._now_ms = now_ms
        self._highest: dict[Tenant, int] = {}
        self._above_share: dict[Tenant, Fraction | float] = {}
        self._borrows = self._reclaims_any = False
        self.nodes_tried = 0
        self.wake_at_ms: int | None = None
        """When the first attempt that was spared for its `min_runtime` has had it."""

    def best(self) -> Plan | None:
        self._own.charge(self._job, self._job.members)
        is_beyond = self._own.is_beyond_nominal(self._job)
        self._borrows = bool(is_beyond)
        self._reclaims_any = is_beyond is False and self._own.policy.reclaim_within_cohort == "any"
        self._find_exposed()
        plans: list[Plan] = []
        for hosts in self._domains() if self._highest else ():
            self.nodes_tried += len(hosts)
            if plan := self._plan(hosts):
                plans.append(plan)
                if not plan.victims or len(plans) == _PLANS_COMPARED:
                    break
        self._own.charge(self._job, -self._job.members)
        return min(plans, key=lambda plan: plan.cost, default=None)

    def cause(self, victim: Victim) -> str:
        job, priority = self._job.work.job_id, self._job.demand.priority
        if self._outranks(victim.job):
            return f"job {job} of queue {self._own.name}, of priority {priority}, needed its node"
        return f"job {job} needed its node, for the fair share of queue {self._own.name}"

    def _find_exposed(self) -> None:
        """The queues that may have victims, each with the highest priority of those."""
        own, policy, priority = self._own, self._own.policy, self._job.demand.priority
        if policy.for_fair_share:
            for tenant in self._standings.above(own):
                if tenant is not own and min(tenant.occupants, default=priority + 1) <= priority:
                    self._highest[tenant] = priority
                    self._above_share[tenant] = tenant.exact_level(self._nodes.total)
        may_borrow = not self._borrows or policy.borrow_within_cohort.policy != "never"
        if policy.reclaim_within_cohort != "never" and may_borrow:
            below = priority + self._reclaims_any
            for tenant in self._standings.of_root(own.root, below):
                self._highest[tenant] = max(self._highest.get(tenant, below - 1), below - 1)
        self._highest.pop(own, None)
        if policy.within_queue != "never" and min(own.occupants, default=priority) < priority:
            self._highest[own] = priority - 1

    def _domains(self) -> Iterator[list[Host]]:
        needs = self._line.shape.needs
        if needs.gang:
            domains: dict[str, list[Host]] = defaultdict(list)
            for host in self._nodes.emptiest(needs):
                domains[host.domain(needs)].append(host)
            yield from domains.values()
            return
        newest = [
            reversed(occupants.values())
            for tenant, highest in self._highest.items()
            for priority, occupants in tenant.occupants.items()
            if priority <= highest
        ]
        seen = set()
        for occupant in chain(self._leaving, heapq.merge(*newest, key=_seniority)):
            if occupant.node not in seen:
                seen.add(occupant.node)
                listed = self._nodes.hosts.get(occupant.node)
                yield from [[listed]] if listed and listed.fault(needs) is None else ()

    def _plan(self, hosts: list[Host]) -> Plan | None:
        """Take the cheapest victims until the job fits, then spare all that it can do without."""
        rooms = {host: host.room_at(0) for host in hosts}
        copies = Counter({host: self._copies(host, room) for host, room in rooms.items()})
        taken: list[Victim] = []
        total, wanted = copies.total(), self._job.members

        def move(victim: Victim, sign: int) -> None:
            nonlocal total
            self._tenant_of(victim.job).charge(victim.job, sign * len(victim.occupants))
            for occupant in victim.occupants:
                if (host := self._nodes.hosts.get(occupant.node)) and host in rooms:
                    placement = occupant.placement
                    rooms[host].take(placement.resources_milli, placement.gpus, sign)
                    total -= copies[host]
                    copies[host] = self._copies(host, rooms[host])
                    total += copies[host]

        for victim in self._candidates(hosts) if total < wanted else ():
            if self._is_of_use(victim, rooms) and self._is_exposed(victim):
                move(victim, -1)
                if self._is_fair([victim]):
                    taken.append(victim)
                else:
                    move(victim, 1)
            if total >= wanted:
                break
        needed = []
        for victim in reversed(taken):
            move(victim, 1)
            if total < wanted:
                move(victim, -1)
                needed.append(victim)
        # Sparing its own queue's attempts raises its level, which can make the others unfair.
        is_proved = total >= wanted and self._is_fair(needed)
        members: Counter[Host] = Counter()
        for host, count in copies.most_common() if is_proved else ():
            members[host] = min(count, wanted)
            wanted -= members[host]
        for victim in needed:
            move(victim, 1)
        return Plan(+members, needed) if is_proved else None

    def _copies(self, host: Host, room: Room) -> int:
        """Beyond what is held. A queue that may lose its attempts keeps no reservation either."""
        for hold in self._holds.binding(host, self._line):
            if hold.line is None or hold.line.tenant not in self._above_share:
                room = room.copy()
                if not room.try_take(hold.job.work.needs.resources_milli, hold.members[host]):
                    return 0
        return min(room.copies(self._line.shape.needs.resources_milli), self._job.members)

    def _candidates(self, hosts: list[Host]) -> list[Victim]:
        victims, gangs, total = [], set(), self._nodes.total
        for occupant in (occupant for host in hosts for occupant in host.occupants.values()):
            job = occupant.job
            if job is None or occupant.is_leaving or not job.work.preemptible or job in gangs:
                continue
            tenant, priority = self._tenant_of(job), job.demand.priority
            if priority > self._highest.get(tenant, priority - 1):
                continue
            occupants = [occupant]
            if job.work.needs.gang:
                gangs.add(job)
                occupants = list(job.leased.values())
            safe_until_ms = max(o.since_ms for o in occupants) + tenant.min_runtime_ms
            if tenant.min_runtime_ms and safe_until_ms > self._now_ms:
                self.wake_at_ms = earliest(self.wake_at_ms, safe_until_ms)
                continue
            sizes = (n / total[name] for name, n in job.work.needs.resources_milli if total[name])
            age_ms = sum(max(0, self._now_ms - o.since_ms) for o in occupants)
            victims.append(Victim(priority, age_ms * max(sizes, default=0), job, occupants))
        # Of equals, the latest leased goes first.
        return sorted(victims, key=lambda victim: victim[:2], reverse=True)[::-1]

    def _is_of_use(self, victim: Victim, rooms: Mapping[Host, Room]) -> bool:
        """Whether it has something of which a node lacks enough for one more attempt."""
        resources, has = (
            self._line.shape.needs.resources_milli,
            dict(victim.job.work.needs.resources_milli),
        )
        for occupant in victim.occupants:
            if (host := self._nodes.hosts.get(occupant.node)) and host in rooms:
                room = rooms[host]
                fitting = room.copies(resources)
                scarce = (part for part in resources if room.copies((part,)) == fitting)
                if host in self._holds.on or any(name in has for name, _ in scarce):
                    return True
        return False

    def _is_exposed(self, victim: Victim) -> bool:
        tenant = self._tenant_of(victim.job)
        if tenant is self._own:
            return True
        if tenant.is_beyond_nominal(victim.job) is False:
            return False
        return self._outranks(victim.job) or (
            tenant in self._above_share and self._standings.is_above_share(tenant)
        )

    def _is_fair(self, victims: list[Victim]) -> bool:
        """Judged with the victims gone."""
        tenants = {self._tenant_of(v.job) for v in victims if not self._outranks(v.job)}
        own = self._own.exact_level(self._nodes.total) if tenants else 0
        return all(
            own <= tenant.exact_level(self._nodes.total) and own < self._above_share[tenant]
            for tenant in tenants
        )

    def _outranks(self, victim: PostedJob) -> bool:
        """Whether the job may preempt the victim, whatever their shares."""
        own, tenant, policy = self._own, self._tenant_of(victim), self._own.policy
        priorities = self._job.demand.priority, victim.demand.priority
        is_sibling = tenant is not own and tenant.root == own.root
        if self._reclaims_any and is_sibling and tenant.limits(victim):
            return True
        if priorities[0] <= priorities[1]:
            return False
        if tenant is own:
            return policy.within_queue != "never"
        if policy.reclaim_within_cohort == "never" or tenant.root != own.root:
            return False
        return not self._borrows or policy.borrow_within_cohort.allows(*priorities)

    def _tenant_of(self, job: PostedJob) -> Tenant:
        return self._tenants[job.demand.queue]


def _seniority(occupant: Occupant) -> tuple[int, int]:
    return occupant.job.demand.priority if occupant.job else 0, -occupant.since_ms
