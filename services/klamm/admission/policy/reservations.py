"""Keeps quota for a job that others are passing, so that smaller ones cannot starve it.

`klamm.model.backfill` says when that is worth what it idles, and who may pass all the same. Of the
jobs that want the same quota, one has a reservation.
"""

import heapq
import math
from collections.abc import Iterator
from typing import NamedTuple

from klamm.admission.state.accounts import QuotaUsage
from klamm.admission.state.flavors import FlavorChoice, Shape
from klamm.admission.state.queues import QueueConfig, QuotaTree
from klamm.admission.state.ranks import Rank
from klamm.admission.state.reservations import Reservation
from klamm.model.backfill import MOST_CANDIDATES, PATIENCE, REPLAN_MS, Forecast, Length, arrival_ms
from klamm.model.node_kinds import why_no_kind_fits
from klamm.model.numbers import divide_up
from klamm.model.quota import Charge
from klamm.model.run_times import expected_end_ms
from klamm_schemas.private.records import QuotaJob


class _End(NamedTuple):
    at_ms: int
    uid: str
    job: QuotaJob


def plan(tree: QuotaTree, now_ms: int) -> list[Reservation]:
    heads = list(_heads(tree))
    lowest_priority = -max((first.negated_priority for first, _, _ in heads), default=0)
    # A lender stands in no line until it has released its slots.
    blocked = [
        (job, [FlavorChoice(job.flavors, tree.config_of(job).charge(job), None)])
        for job in tree.leaving.values()
        if job.lent_until_ms and not job.staying
    ]
    blocked += _blocked(tree, heads)
    ends: list[_End] | None = None
    made: list[Reservation] = []
    for job, choices in blocked:
        config = tree.config_of(job)
        if any(_overlap(each.charge, other.charge) for each in choices for other in made):
            continue
        if ends is None:
            ends = _expected_ends(tree, now_ms)
        options = filter(None, (_reservation(job, config, each, ends, now_ms) for each in choices))
        best = min(options, key=lambda option: option.forecast.start_ms, default=None)
        if best and best.forecast.holds_back(job.priority, lowest_priority):
            made.append(best)
    return made


def spare(
    job: QuotaJob, config: QueueConfig, charge: Charge, height: int, slots: int, now_ms: int
) -> int:
    """How many of these free slots the job may have, without delaying one that has reserved."""
    tree = config.tree
    for reservation in tree.reservations.current:
        if _binds(reservation, job, charge, height) and would_delay(job, reservation, now_ms):
            slots = min(slots, reservation.usage.room(config.account, charge))
            if slots < job.smallest_grant:
                # If the reserved job cannot start then, its reservation may be worth it no more.
                start_ms = int(reservation.forecast.start_ms)
                tree.wake_by(max(start_ms, tree.reservations.replan_at_ms, now_ms + REPLAN_MS))
    return slots


def would_delay_a_lender(
    job: QuotaJob, config: QueueConfig, charge: Charge, height: int, now_ms: int
) -> bool:
    """If so, it must not take the slots from the job that they were lent to."""
    return any(
        each.forecast.is_for_loan
        and _binds(each, job, charge, height)
        and would_delay(job, each, now_ms)
        for each in config.tree.reservations.current
    )


def would_delay(job: QuotaJob, reservation: Reservation, now_ms: int) -> bool:
    """A job with more indexes than slots would keep them for longer than one attempt."""
    rounds = max(1, divide_up(job.left, job.most))
    return not reservation.forecast.lets_pass(_length(job), now_ms, rounds)


def _length(job: QuotaJob) -> Length:
    return Length(job.queue, job.needs, job.expected_ms, job.runtime_ms)


def _binds(reservation: Reservation, job: QuotaJob, charge: Charge, height: int) -> bool:
    holder = reservation.job
    if job is holder or not _overlap(charge, reservation.charge):
        return False
    if job.queue == holder.queue:
        is_ahead = (-job.priority, job.arrival) < (-holder.priority, holder.arrival)
        if is_ahead and not job.slots:
            return False
    elif height < reservation.height:
        # No job waits for one that would borrow its quota.
        return False
    return reservation.forecast.holds_back(holder.priority, job.priority)


def _overlap(charge: Charge, other: Charge) -> bool:
    return any(key == other_key for key, _ in charge for other_key, _ in other)


def _heads(tree: QuotaTree) -> Iterator[tuple[Rank, Shape, QueueConfig]]:
    for queue in tree.waiting.values():
        if queue.config and queue.config.is_open:
            for shape, line in queue.lines.items():
                if not queue.holds_back(shape):
                    yield line[0], shape, queue.config


def _blocked(
    tree: QuotaTree, heads: list[tuple[Rank, Shape, QueueConfig]]
) -> list[tuple[QuotaJob, list[FlavorChoice]]]:
    """The first jobs that have no room now and could have some, each with its flavors."""
    found: list[tuple[QuotaJob, list[FlavorChoice]]] = []
    if len(heads) < 2:
        return found
    heapq.heapify(heads)
    while heads and len(found) < MOST_CANDIDATES:
        first, shape, config = heapq.heappop(heads)
        job, account = tree.queues[config.definition.name].jobs[first.uid], config.account
        choices = [] if job.slots else config.flavors.usable(shape)
        if any(tree.planned.room(account, each.charge) >= shape.slots for each in choices):
            continue
        possible = [
            each
            for each in choices
            if account.most_slots(each.charge) >= shape.slots
            and not why_no_kind_fits(
                tree.node_kinds, job.needs_to_start, config.route, each.flavors
            )
        ]
        if possible:
            found.append((job, possible))
    return found


def _expected_ends(tree: QuotaTree, now_ms: int) -> list[_End]:
    ends = []
    for queue in tree.queues.values():
        for holder in queue.holders:
            job = queue.jobs[holder.uid]
            ends.append(_End(_expected_release_ms(job, job.admitted_at_ms, now_ms), job.uid, job))
    for job in tree.promised.values():
        if not job.slots:
            ends.append(_End(_expected_release_ms(job, now_ms, now_ms), job.uid, job))
    return sorted(ends)


def _expected_release_ms(job: QuotaJob, since_ms: int, now_ms: int) -> int:
    slots = job.slots or job.promised
    if job.left <= slots:
        return expected_end_ms(since_ms, job.expected_ms, job.runtime_ms, now_ms)
    # It goes on to further indexes, and admission does not know when its attempts began.
    each_ms = now_ms - since_ms if job.expected_ms is None else job.expected_ms
    return now_ms + max(REPLAN_MS, divide_up(job.left, slots) * each_ms)


def _reservation(
    job: QuotaJob, config: QueueConfig, choice: FlavorChoice, ends: list[_End], now_ms: int
) -> Reservation | None:
    tree, account, charge = config.tree, config.account, choice.charge
    slots, usage = job.least, tree.planned.copy()
    start_ms, idle_ms = now_ms, 0.0
    has_room = False
    in_the_way = []
    for at_ms, _, other in ends:
        if has_room and at_ms > max(start_ms, job.lent_until_ms):
            break
        if at_ms > start_ms:
            idle_ms += _free_fraction(usage, config, charge, slots) * (at_ms - start_ms)
            start_ms = at_ms
        other_config = tree.config_of(other)
        usage.add(other_config.account, other_config.charge(other), -other.staying - other.promised)
        in_the_way.append((_length(other), now_ms - other.admitted_at_ms if other.slots else 0))
        has_room = usage.room(account, charge) >= slots
    if not has_room:
        return None
    idle_ms += max(0, job.lent_until_ms - start_ms)
    start_ms = max(start_ms, job.lent_until_ms)
    height = usage.borrowing_height(account, charge, slots)
    usage.add(account, charge, slots)
    forecast = Forecast.of(start_ms, now_ms - arrival_ms(job.arrival), idle_ms, in_the_way)
    if job.lent_until_ms:
        # The quota was its own, so it need not earn it again by waiting.
        forecast = forecast._replace(merit=max(forecast.merit, PATIENCE), is_for_loan=True)
    return Reservation(job, charge, height, forecast, usage)


def _free_fraction(usage: QuotaUsage, config: QueueConfig, charge: Charge, slots: int) -> float:
    """How much of what the job needs is free, and so would be idle."""
    parts = [usage.available(config.account, key) / (amount * slots) for key, amount in charge]
    return math.fsum(min(1, max(0, part)) for part in parts) / len(parts)
