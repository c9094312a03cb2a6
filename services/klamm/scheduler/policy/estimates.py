"""When a job that waits for nodes is expected to have them."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import chain, islice
from typing import NamedTuple

from msgspec.structs import replace

from klamm.model import forecast
from klamm.model.filters import first_mismatch
from klamm.model.fit import Domain
from klamm.model.forecast import MOST_ENDS, MOST_WAITERS, End, Outlook, Waiter
from klamm.model.room import Gpus, Room
from klamm.scheduler.state.jobs import Job, Rank
from klamm.scheduler.state.nodes import Node
from klamm.scheduler.state.pool import Pool
from klamm.scheduler.state.queues import Line, PoolQueue
from klamm_schemas.private.spec import Amounts, Needs

_SAMPLED_NODES = 32


class _Seat(NamedTuple):
    """What one attempt has of a node."""

    node: Node
    resources_milli: Amounts
    gpus: Gpus


class _Turn(NamedTuple):
    negated_priority: int
    part_of_fair_share: float
    """What its queue has of that, once the queue's earlier jobs have started."""
    rank: Rank
    job: Job


def start_ms(job: Job, pool: Pool, now_ms: int) -> int | None:
    if job.demand.unschedulable or not job.pending:
        return None
    usable = [node for node in pool.nodes.by_key.values() if node.spec.name not in job.avoided]
    suitable = [node for node in usable if node.could_hold(job.needs)]
    rivals = _rival_lines(pool, suitable)
    turns = heapq.merge(*(_turns(queue, lines, pool) for queue, lines in rivals.items()))
    jobs = [turn.job for turn in islice(turns, MOST_WAITERS)]
    unlisted = 0
    if job.line is None:
        # A job that waits in no line has been given room, which others have yet to leave.
        jobs.insert(0, job)
    elif job not in jobs:
        ahead = sum(line.ranks.bisect_left(job.rank) for line in chain(*rivals.values()))
        unlisted = max(0, ahead - len(jobs))
        jobs.append(job)
    waiters = [_waiter(each) for each in jobs]
    nodes = list(dict.fromkeys(chain(suitable, usable)))
    outlook = Outlook(
        capacity=lambda: _ScratchNodes(nodes),
        ends=_ends(nodes, now_ms),
        waiters=waiters,
        target=waiters[jobs.index(job)],
        unlisted=unlisted,
        running=sum(len(node.placements) for node in suitable),
    )
    return forecast.start_ms(outlook, now_ms)


def _rival_lines(pool: Pool, suitable: list[Node]) -> dict[PoolQueue, list[Line]]:
    """The lines whose jobs could use the same nodes."""
    sample = suitable[:: len(suitable) // _SAMPLED_NODES + 1]

    @cache
    def competes(needs: Needs) -> bool:
        return any(node.could_hold(needs) for node in sample)

    return {
        queue: [line for line in queue.lines.values() if competes(line.shape.needs)]
        for queue in pool.waiting.values()
    }


def _turns(queue: PoolQueue, lines: list[Line], pool: Pool) -> Iterator[_Turn]:
    total = pool.nodes.total
    share, fair_share = queue.share(total), queue.fair_share
    for rank, job in heapq.merge(*map(_ranked, lines)):
        yield _Turn(
            rank.negated_priority, share / fair_share if fair_share else math.inf, rank, job
        )
        parts = (amount / total[name] for name, amount in job.needs.resources_milli if total[name])
        share += job.pending * max(parts, default=0)


def _ranked(line: Line) -> Iterator[tuple[Rank, Job]]:
    return ((rank, line.shape.jobs[rank.uid]) for rank in line.ranks)


def _waiter(job: Job) -> Waiter[Job]:
    pending = job.pending
    return Waiter(job, job.priority, job.members, pending, pending, _expected_ms(job))


def _expected_ms(job: Job) -> int | None:
    return job.work.runtime_ms if job.demand.expected_ms is None else job.demand.expected_ms


def _ends(nodes: list[Node], now_ms: int) -> list[End[list[_Seat]]]:
    seats: dict[tuple[int, bool], list[_Seat]] = defaultdict(list)
    placed = ((node, placement) for node in nodes for placement in node.placements.values())
    for node, placement in islice(placed, MOST_ENDS):
        job, record = placement.job, placement.record
        is_known = job is None or placement.is_leaving or _expected_ms(job) is not None
        seat = _Seat(node, record.resources_milli, record.gpus)
        seats[placement.expected_end_ms(now_ms), is_known].append(seat)
    return [End(at_ms, holding, is_known) for (at_ms, is_known), holding in seats.items()]


class _Openings:
    """How many attempts of one kind fit where."""

    def __init__(self) -> None:
        self.on_node: dict[Domain, dict[Node, int]] = defaultdict(dict)
        self.in_domain: Counter[Domain] = Counter()
        self.changes_seen = 0

    def note(self, node: Node, domain: Domain, copies: int) -> None:
        self.in_domain[domain] += copies - self.on_node[domain].pop(node, 0)
        if copies:
            self.on_node[domain][node] = copies


class _ScratchNodes:
    def __init__(self, nodes: list[Node]) -> None:
        self.steps = 0
        self._rooms: dict[Node, Room] = {}
        """Of the nodes that the play has changed."""
        self._changes = list(nodes)
        self._by_kind: dict[Needs, _Openings] = defaultdict(_Openings)
        self._by_job: dict[Job, _Openings] = {}

    def room(self, job: Job) -> int:
        return max(self._openings(job).in_domain.values(), default=0)

    def take(self, job: Job, attempts: int) -> list[_Seat]:
        openings, amounts = self._openings(job), job.needs.resources_milli
        ((domain, _),) = openings.in_domain.most_common(1)
        places = (
            node
            for node, copies in openings.on_node[domain].items()
            for _ in range(min(copies, attempts))
        )
        seats = []
        for node in islice(places, attempts):
            seats.append(_Seat(node, amounts, self._rooms.get(node, node.room).pick_gpus(amounts)))
            self.add(seats[-1:], 1)
        return seats

    def add(self, holding: list[_Seat], sign: int) -> None:
        self.steps += len(holding)
        for node, resources_milli, gpus in holding:
            if node not in self._rooms:
                self._rooms[node] = node.room.copy()
            self._rooms[node].take(resources_milli, gpus, sign)
            self._changes.append(node)

    def _openings(self, job: Job) -> _Openings:
        """Only the nodes that have changed since the last call are looked at again."""
        needs = job.needs
        if job not in self._by_job:
            self._by_job[job] = self._by_kind[replace(needs, gang=0, least=1)]
        openings = self._by_job[job]
        changed = dict.fromkeys(self._changes[openings.changes_seen :])
        openings.changes_seen = len(self._changes)
        self.steps += 1 + len(changed)
        for node in changed:
            if not first_mismatch(node.spec, needs):
                copies = self._rooms.get(node, node.room).copies(needs.resources_milli)
                openings.note(node, node.domain(needs), copies)
        return openings
