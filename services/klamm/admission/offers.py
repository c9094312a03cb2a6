"""The best that the job at the head of a line can be given."""

from enum import IntEnum
from typing import NamedTuple

from klamm.admission.accounts import Book
from klamm.admission.flavors import Choice, Shape, smallest_grant
from klamm.admission.ledger import Terms
from klamm.admission.victims import Search, Victim
from klamm.model import fit
from klamm_schemas.private.messages import Wait
from klamm_schemas.private.records import Assignment
from klamm_schemas.private.spec import Needs


class Mode(IntEnum):
    """From the best to the worst."""

    FITS = 0
    PREEMPTS = 1
    WAITS_FOR_YIELD = 2
    WAITS_FOR_RELEASE = 3
    LACKS_VICTIMS = 4
    NOTHING = 5


class Offer(NamedTuple):
    mode: Mode
    height: int = 0
    choice: Choice = Choice((), (), None)
    slots: int = 0
    victims: tuple[Victim, ...] = ()


def best_offer(job: Assignment, terms: Terms, now_ms: int) -> Offer:
    """On the first flavors that fit, unless the queue says otherwise."""
    queue, best = terms.queue, Offer(Mode.NOTHING)
    for choice in terms.choices(Shape.of(job)):
        if choice.fault:
            continue
        offer = offer_on(choice, job, terms, now_ms)
        is_enough = offer.mode == Mode.FITS or (
            offer.mode == Mode.PREEMPTS and queue.when_can_preempt == "preempt"
        )
        if is_enough and (not offer.height or queue.when_can_borrow == "borrow"):
            return offer
        best = offer if offer[:2] < best[:2] else best
    return best


def obstacle(job: Assignment, choice: Choice, terms: Terms) -> Wait | None:
    """Why no node could hold the job, as far as the outline of its pool tells."""
    selector = tuple(pair for pair in job.node_selector if pair[0] != fit.HOSTNAME)
    gang_label = None if job.gang_label == fit.HOSTNAME else job.gang_label
    needs = Needs(
        job.resources_milli, selector, job.features, job.tolerations, job.least, gang_label
    )
    pool, added = terms.route.destination(needs, choice.flavors)
    nodes = terms.tree.outlines[pool].nodes if pool in terms.tree.outlines else []
    if nodes is None or (added and fit.HOSTNAME in dict(added.node_selector)):
        return None
    return fit.obstacle(pool, nodes, added or needs)


def offer_on(choice: Choice, job: Assignment, terms: Terms, now_ms: int) -> Offer:
    tree, account, charge = terms.tree, terms.account, choice.charge
    least, most = smallest_grant(job), job.most - job.slots
    height = tree.planned.height(account, charge, least)
    if (own_room := tree.planned.own_room(account, charge)) >= least:
        # To borrow, it must take another turn, behind the jobs that need not.
        most = min(most, own_room)
    planned_room = tree.planned.room(account, charge)
    if (room := min(planned_room, tree.actual.room(account, charge))) >= least:
        return Offer(Mode.FITS, height, choice, min(room, most))
    if planned_room >= least:
        # What others' victims leave over goes by the order of that time, in which they stand too.
        mode = Mode.WAITS_FOR_YIELD if tree.yielding and not job.slots else Mode.WAITS_FOR_RELEASE
        return Offer(mode, height, choice, min(planned_room, most))
    if Book().room(account, charge) < least or obstacle(job, choice, terms):
        return Offer(Mode.NOTHING, height)

    search = Search(job, terms, charge, least, tree.planned, now_ms)
    may_preempt = not job.slots and search.may_preempt()
    if may_preempt and (plan := search.preempt()):
        return Offer(Mode.PREEMPTS, plan.height, choice, least, tuple(plan.victims))
    if tree.may_ask(job, now_ms) and (plan := search.ask_to_yield()):
        # Halving finds a large part of what it could have. Later turns find the rest.
        while most > least:
            if more := Search(job, terms, charge, most, tree.planned, now_ms).ask_to_yield():
                return Offer(Mode.WAITS_FOR_YIELD, plan.height, choice, most, tuple(more.victims))
            most //= 2
        return Offer(Mode.WAITS_FOR_YIELD, plan.height, choice, least, tuple(plan.victims))
    return Offer(Mode.LACKS_VICTIMS if may_preempt else Mode.NOTHING, height, choice, least)
