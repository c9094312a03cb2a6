"""The best that the job at the head of a line can be given: its flavors, slots and victims."""

from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import partial
from itertools import islice
from typing import Literal, NamedTuple

from msgspec.structs import replace

from klamm.admission.policy import reservations
from klamm.admission.policy.order import flavors_at_stake
from klamm.admission.policy.preemption import Eviction, Victim, VictimSearch
from klamm.admission.state.flavors import FlavorChoice, Shape
from klamm.admission.state.proposals import Question
from klamm.admission.state.queues import QueueConfig
from klamm.model.node_kinds import why_no_kind_fits
from klamm_schemas.private.messages import Wait
from klamm_schemas.private.proposals import Victims
from klamm_schemas.private.records import QuotaJob
from klamm_schemas.private.spec import Amounts

_MOST_CANDIDATES = 256
"""Among how many jobs the scheduler may look for victims, besides those that admission chose."""
SHORTLIST_PER_VICTIM = 32
"""Listing them is costly and the first mostly do, so all are listed only after a refusal."""


class Mode(IntEnum):
    """From the best to the worst."""

    FITS = 0
    MOVES = 1
    """It has slots on flavors whose nodes are full, and gives them up for these."""
    BORROWS = 2
    """It has the slots of jobs that wait for nodes."""
    PREEMPTS = 3
    HURRIES = 4
    """It has a promise, and preempts attempts that were left to end by themselves."""
    WAITS_FOR_YIELD = 5
    """It is promised slots that others give up as their attempts end."""
    WAITS_FOR_RELEASE = 6
    """It will fit once the evictions that are under way are over."""
    LACKS_VICTIMS = 7
    WAITS = 8
    NEVER = 9
    """It would not fit even if nothing else ran."""


class Nomination(NamedTuple):
    mode: Mode
    height: int = 0
    """How far up the tree it borrows from."""
    choice: FlavorChoice = FlavorChoice((), (), None)
    slots: int = 0
    victims: tuple[Victim, ...] = ()
    question: Question | None = None
    """Set if the scheduler must first prove that the job would start."""
    offer: Callable[[], Victims] | None = None
    """Lists whom the scheduler may name. That is costly, and most nominations come to nothing."""


def nominate(
    job: QuotaJob, config: QueueConfig, now_ms: int, barred: frozenset[str] = frozenset()
) -> Nomination:
    """On the first flavors that fit, unless the queue says otherwise."""
    choices = config.flavors.usable(Shape.of(job))
    if job.prefers is not None:
        choices.sort(key=lambda choice: choice.flavors != job.prefers)
    best = Nomination(Mode.NEVER)
    for choice in choices:
        if barred and barred & flavors_at_stake(choice.flavors):
            continue
        nomination = _nominate_on(choice, job, config, now_ms)
        is_preferred = nomination.mode == Mode.FITS and choice.flavors == job.prefers
        if is_preferred or _ends_the_search(nomination, config):
            return nomination
        if (nomination.mode, nomination.height) < (best.mode, best.height):
            best = nomination
    return best


def nominate_hurry(
    job: QuotaJob, config: QueueConfig, now_ms: int, proved: Sequence[Victim] | None = None
) -> Nomination | None:
    tree = config.tree
    choice = FlavorChoice(job.flavors, config.charge(job), None)
    question = None if proved is not None else _question("hurry", job, config, choice)
    if question and not _may_ask(question, job, config, now_ms):
        return None
    search = VictimSearch(job, config, choice.charge, job.smallest_grant, tree.actual, now_ms)
    eviction = search.hurry(proved or ())
    if eviction is None or not eviction.victims:
        return None
    victims = tuple(eviction.victims)
    slots = {victim.job.uid: victim.slots for victim in victims}
    offer = partial(Victims, chosen=slots, permitted=slots)
    return Nomination(Mode.HURRIES, 0, choice, search.slots, victims, question, offer)


def nominate_move(job: QuotaJob, config: QueueConfig, now_ms: int) -> Nomination | None:
    tree, least = config.tree, job.least
    anew = replace(Shape.of(job), held=None, slots=least)
    for choice in config.flavors.usable(anew):
        question = _question("move", job, config, choice)
        if choice.flavors == job.flavors or question is None:
            continue
        # Its own slots count for the quota that the two choices share.
        own = dict(config.charge(job))
        charge = tuple((key, amount) for key, amount in choice.charge if key not in own)
        room = min(usage.room(config.account, charge) for usage in (tree.planned, tree.actual))
        if room >= least and _may_ask(question, job, config, now_ms):
            return Nomination(Mode.MOVES, 0, choice._replace(charge=charge), least, (), question)
    return None


def confirm(
    job: QuotaJob,
    config: QueueConfig,
    question: Question,
    slots: int,
    proved: Sequence[Victim],
    now_ms: int,
) -> Nomination | None:
    """The scheduler has proved a start for so many slots. Quota may have changed meanwhile."""
    choice = FlavorChoice(
        question.flavors, config.nominal.charge(job.resources_milli, question.flavors), None
    )
    if question.purpose == "move":
        return Nomination(Mode.MOVES, 0, choice, slots)
    if question.purpose == "hurry":
        return nominate_hurry(job, config, now_ms, proved)
    search = VictimSearch(job, config, choice.charge, slots, config.tree.planned, now_ms)
    if question.purpose == "borrow":
        mode, eviction = Mode.BORROWS, search.borrow({victim.job.uid for victim in proved})
    else:
        mode, eviction = Mode.PREEMPTS, search.preempt(proved) if search.may_preempt() else None
    if eviction is None:
        return None
    return Nomination(mode, eviction.height, choice, slots, tuple(eviction.victims))


def why_unschedulable(job: QuotaJob, choice: FlavorChoice, config: QueueConfig) -> Wait | None:
    kinds = config.tree.node_kinds
    return why_no_kind_fits(kinds, job.needs_to_start, config.route, choice.flavors)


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
    if 0 < job.slots < job.floor:
        # For more, it must take another turn, behind the jobs that wait.
        most = job.floor - job.slots
    height = tree.planned.borrowing_height(account, charge, least)
    nominal_room = tree.planned.nominal_room(account, charge)
    if nominal_room >= least:
        # To borrow, it must take another turn, behind the jobs that need not.
        most = min(most, nominal_room)

    planned_room = tree.planned.room(account, charge)
    if planned_room < least:
        return _nominate_with_victims(choice, job, config, height, most, now_ms)
    planned_room = reservations.spare(job, config, charge, height, planned_room, now_ms)
    room = min(planned_room, tree.free_slots(job, account, charge))
    if room >= least:
        return Nomination(Mode.FITS, height, choice, min(room, most))
    if planned_room < least:
        return Nomination(Mode.WAITS, height)
    # Others' victims free more than those others need. If they are being stopped, the rest is soon
    # given out in the usual order. If they only yield, the job needs a promise, to hurry them.
    mode = Mode.WAITS_FOR_YIELD if tree.yielding and not job.slots else Mode.WAITS_FOR_RELEASE
    return Nomination(mode, height, choice, min(planned_room, most))


def _nominate_with_victims(
    choice: FlavorChoice, job: QuotaJob, config: QueueConfig, height: int, most: int, now_ms: int
) -> Nomination:
    tree, least = config.tree, job.smallest_grant
    most = min(most, config.account.most_slots(choice.charge))
    if most < least or why_unschedulable(job, choice, config):
        return Nomination(Mode.NEVER, height)
    if job.least > 1:
        # The scheduler proves such a start as one. Others give way for more only once it is made.
        if job.slots:
            return Nomination(Mode.WAITS, height)
        most = least
    if job.lent_until_ms > now_ms:
        # It would only take back what it has lent, and cannot use yet.
        tree.wake_by(job.lent_until_ms)
        return Nomination(Mode.WAITS, height)

    def search(slots: int) -> VictimSearch:
        return VictimSearch(job, config, choice.charge, slots, tree.planned, now_ms)

    if tree.short_of_nodes and (loan := _loan(job, config, choice, search, most, now_ms)):
        return loan
    if reservations.would_delay_a_lender(job, config, choice.charge, height, now_ms):
        return Nomination(Mode.WAITS, height)
    may_preempt = search(least).may_preempt()
    if may_preempt and (preemption := _preemption(choice, search, least, most)):
        return preemption
    if tree.may_ask_to_yield(job, now_ms) and (found := _most(search, _ask_to_yield, least, most)):
        widest, eviction = found
        victims = tuple(eviction.victims)
        return Nomination(Mode.WAITS_FOR_YIELD, eviction.height, choice, widest.slots, victims)
    mode = Mode.LACKS_VICTIMS if may_preempt and not job.slots else Mode.WAITS
    return Nomination(mode, height, choice, least)


_Search = Callable[[int], VictimSearch]


def _loan(
    job: QuotaJob,
    config: QueueConfig,
    choice: FlavorChoice,
    search: _Search,
    most: int,
    now_ms: int,
) -> Nomination | None:
    question = _question("borrow", job, config, choice)
    # One is asked for at a time. In a full pool, the first answer then serves many queues.
    if question is None or config.tree.proposals.has_loan:
        return None
    for each in (question, question.for_anyone()):
        if not _may_ask(each, job, config, now_ms):
            return None
    found = _most(search, lambda each: each.borrow(), job.smallest_grant, most)
    if found is None:
        return None
    widest, eviction = found
    lenders = tuple(eviction.victims)
    return Nomination(Mode.BORROWS, eviction.height, choice, widest.slots, lenders, question)


def _preemption(choice: FlavorChoice, search: _Search, least: int, most: int) -> Nomination | None:
    found = _most(search, _preempt, least, most)
    if found is None:
        return None
    widest, eviction = found
    job, config = widest.job, widest.config
    nomination = Nomination(
        Mode.PREEMPTS, eviction.height, choice, widest.slots, tuple(eviction.victims)
    )
    chosen = [victim for victim in eviction.victims if not victim.is_promise]
    question = _question("preempt", job, config, choice)
    if question is None or not chosen:
        return nomination
    if _is_behind_a_refusal(job, config) or not _may_ask(question, job, config, widest.now_ms):
        return None
    offer = partial(_offer, widest, eviction, chosen, widest.short_milli())
    return nomination._replace(question=question, offer=offer)


def _offer(
    search: VictimSearch, eviction: Eviction, chosen: list[Victim], short_milli: Amounts
) -> Victims:
    job, most = search.job, _MOST_CANDIDATES
    if not (job.slots or job.uid in search.config.tree.queues[job.queue].lacking_room):
        most = min(most, SHORTLIST_PER_VICTIM * len(chosen))
    permitted = search.permitted(eviction)
    candidates = (*chosen, *islice(permitted, most))
    others = {victim.config for victim in candidates} - {search.config}
    return Victims(
        chosen={victim.job.uid: victim.slots for victim in chosen},
        permitted={victim.job.uid: victim.slots for victim in candidates},
        short_milli=short_milli,
        borrowed_milli={other.definition.name: search.borrowed_milli(other) for other in others},
        is_shortlist=most < _MOST_CANDIDATES and any(permitted),
    )


def _preempt(search: VictimSearch) -> Eviction | None:
    return search.preempt() if search.may_preempt() else None


def _ask_to_yield(search: VictimSearch) -> Eviction | None:
    return search.ask_to_yield()


def _most(
    search: _Search, find: Callable[[VictimSearch], Eviction | None], least: int, most: int
) -> tuple[VictimSearch, Eviction] | None:
    """The largest number of slots for which there are victims, by bisection."""
    best = None
    slots = least
    while least <= most:
        attempt = search(slots)
        if eviction := find(attempt):
            best, least = (attempt, eviction), slots + 1
        elif best is None:
            return None
        else:
            most = slots - 1
        slots = (least + most + 1) // 2
    return best


def _is_behind_a_refusal(job: QuotaJob, config: QueueConfig) -> bool:
    """Later jobs of its priority would use up the victims that an earlier one is waiting to use."""
    queue = config.tree.queues[job.queue]
    return any(
        other.priority == job.priority
        and other.arrival < job.arrival
        and not queue.holds_back(Shape.of(other))
        for other in queue.lacking_room.values()
    )


def _question(
    purpose: Literal["preempt", "hurry", "borrow", "move"],
    job: QuotaJob,
    config: QueueConfig,
    choice: FlavorChoice,
) -> Question | None:
    """None if the pool's scheduler would not answer."""
    pool = config.pool_of(job, choice.flavors)
    if not config.tree.answers_proposals(pool):
        return None
    return Question(purpose, job.queue, job.priority, Shape.of(job), choice.flavors, pool)


def _may_ask(question: Question, job: QuotaJob, config: QueueConfig, now_ms: int) -> bool:
    tree = config.tree
    if tree.proposals.is_full or job.uid in tree.proposals.open:
        return False
    return not tree.is_refused(question, now_ms)
