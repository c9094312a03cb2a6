"""The best that the job at the head of a line can be given: its flavors, slots and victims."""

from enum import IntEnum
from typing import NamedTuple

from klamm.admission.policy.preemption import Victim, VictimSearch
from klamm.admission.state.accounts import QuotaUsage
from klamm.admission.state.flavors import FlavorChoice, Shape
from klamm.admission.state.queues import QueueConfig
from klamm.model.node_kinds import why_no_kind_fits
from klamm_schemas.private.messages import Wait
from klamm_schemas.private.records import QuotaJob


class Mode(IntEnum):
    """From the best to the worst."""

    FITS = 0
    PREEMPTS = 1
    WAITS_FOR_YIELD = 2
    """It is promised slots that others give up as their attempts end."""
    WAITS_FOR_RELEASE = 3
    """It will fit once the evictions that are under way are over."""
    LACKS_VICTIMS = 4
    NOTHING = 5


class Nomination(NamedTuple):
    mode: Mode
    height: int = 0
    """How far up the tree it borrows from."""
    choice: FlavorChoice = FlavorChoice((), (), None)
    slots: int = 0
    victims: tuple[Victim, ...] = ()


def nominate(job: QuotaJob, config: QueueConfig, now_ms: int) -> Nomination:
    """On the first flavors that fit, unless the queue says otherwise."""
    best = Nomination(Mode.NOTHING)
    for choice in config.flavors.usable(Shape.of(job)):
        nomination = _nominate_on(choice, job, config, now_ms)
        if _ends_the_search(nomination, config):
            return nomination
        if (nomination.mode, nomination.height) < (best.mode, best.height):
            best = nomination
    return best


def why_unschedulable(job: QuotaJob, choice: FlavorChoice, config: QueueConfig) -> Wait | None:
    kinds = config.tree.node_kinds
    return why_no_kind_fits(kinds, job.needs, job.least, config.route, choice.flavors)


def _ends_the_search(nomination: Nomination, config: QueueConfig) -> bool:
    queue = config.definition
    if nomination.height and queue.when_can_borrow != "borrow":
        return False
    if nomination.mode == Mode.PREEMPTS:
        return queue.when_can_preempt == "preempt"
    return nomination.mode == Mode.FITS


def _nominate_on(
    choice: FlavorChoice, job: QuotaJob, config: QueueConfig, now_ms: int
) -> Nomination:
    tree, account, charge = config.tree, config.account, choice.charge
    least, most = job.smallest_grant, job.most - job.slots
    height = tree.planned.borrowing_height(account, charge, least)
    nominal_room = tree.planned.nominal_room(account, charge)
    if nominal_room >= least:
        # To borrow, it must take another turn, behind the jobs that need not.
        most = min(most, nominal_room)

    planned_room = tree.planned.room(account, charge)
    room = min(planned_room, tree.actual.room(account, charge))
    if room >= least:
        return Nomination(Mode.FITS, height, choice, min(room, most))
    if planned_room >= least:
        # What others' victims leave over goes by the order of that time, in which they stand too.
        mode = Mode.WAITS_FOR_YIELD if tree.yielding and not job.slots else Mode.WAITS_FOR_RELEASE
        return Nomination(mode, height, choice, min(planned_room, most))
    if QuotaUsage().room(account, charge) < least or why_unschedulable(job, choice, config):
        return Nomination(Mode.NOTHING, height)

    search = VictimSearch(job, config, charge, least, tree.planned, now_ms)
    may_preempt = not job.slots and search.may_preempt()
    if may_preempt and (eviction := search.preempt()):
        return Nomination(Mode.PREEMPTS, eviction.height, choice, least, tuple(eviction.victims))
    if tree.may_ask_to_yield(job, now_ms) and (eviction := search.ask_to_yield()):
        slots, victims = least, eviction.victims
        # Halving finds a large part of what it could have. Later turns find the rest.
        while most > least:
            larger = VictimSearch(job, config, charge, most, tree.planned, now_ms).ask_to_yield()
            if larger:
                slots, victims = most, larger.victims
                break
            most //= 2
        return Nomination(Mode.WAITS_FOR_YIELD, eviction.height, choice, slots, tuple(victims))
    return Nomination(Mode.LACKS_VICTIMS if may_preempt else Mode.NOTHING, height, choice, least)
