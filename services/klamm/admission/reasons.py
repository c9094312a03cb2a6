"""Why a job has no slots, or not all that it wants."""

from klamm.admission.accounts import Book, Key
from klamm.admission.flavors import Choice, Shape
from klamm.admission.ledger import Ledger, Terms, rank
from klamm.admission.offers import obstacle
from klamm_schemas.explanation import QuotaFindings, Shortage
from klamm_schemas.private.messages import Wait
from klamm_schemas.private.records import Assignment
from klamm_schemas.quantities import format_milli, parse_quantity

_MOST_NAMED = 3


def wait_of(shape: Shape, name: str, terms: Terms | None) -> Wait:
    """Leaves out the current use, so that it stays true until a definition changes."""
    if terms is None:
        return Wait("QueueNotFound", f"waits for queue {name}, which does not exist")
    if terms.queue.stop_policy != "none":
        return Wait("QueueHeld", f"waits for queue {name}, which is on hold")
    if missing := terms.menu.missing:
        message = f"waits for flavor {missing[0]} of queue {name}, which does not exist"
        return Wait("FlavorNotFound", message)
    choices = terms.choices(shape)
    usable = [choice for choice in choices if not choice.fault]
    if not usable:
        faults = "; ".join(f"{'+'.join(c.flavors)}: {c.fault}" for c in choices[:_MOST_NAMED])
        return Wait("NoFlavorFits", f"fits no flavor of queue {name} ({faults})")

    empty = Book()
    possible = [c for c in usable if empty.room(terms.account, c.charge) >= shape.slots]
    figures = ", or ".join(
        _figures(choice, shape.slots, terms, only_excess=not possible)
        for choice in (possible or usable)[:_MOST_NAMED]
    )
    if not possible:
        return Wait("ExceedsQuota", f"does not fit queue {name}: it needs {figures}")
    if (limit := terms.queue.max_running_jobs) is not None:
        figures += f"{', and ' * bool(figures)}a place among its {limit} running jobs"
    if terms.queue.strategy == "strict_fifo":
        figures += f"{', and ' * bool(figures)}the jobs ahead of it to start first"
    message = f"waits for quota in queue {name}"
    return Wait("WaitingForQuota", f"{message}: it needs {figures}" if figures else message)


def findings_of(job: Assignment, ledger: Ledger) -> QuotaFindings:
    terms, shape, own = ledger.terms, Shape.of(job), rank(job)
    flavors = job.flavors if job.slots else ()
    if terms is None or job.slots >= job.most:
        return QuotaFindings(slots=job.slots, wanted=job.most, flavors=flavors)
    ahead = sum(line.bisect_left(own) for line in ledger.lines.values())
    is_in_line = own in ledger.lines.get(shape, ())
    shortages = _shortages(job, shape, terms) if terms.is_open else []
    return QuotaFindings(
        slots=job.slots,
        wanted=job.most,
        flavors=flavors,
        place=ahead + 1 if is_in_line else None,
        waiting=sum(map(len, ledger.lines.values())),
        shortages=shortages,
        notes=[*_loans(shortages, terms), *_notes(job, ledger, terms, ahead)],
    )


def _shortages(job: Assignment, shape: Shape, terms: Terms) -> list[Shortage]:
    tree, account = terms.tree, terms.account
    books = [tree.actual] if job.promised else [tree.actual, tree.planned]
    wanted = {k: n * shape.slots for c in terms.choices(shape) if not c.fault for k, n in c.charge}
    available = {key: max(0, min(book.available(account, key) for book in books)) for key in wanted}
    return [
        Shortage(
            flavor=key[0] or None,
            resource=key[1],
            needed=format_milli(need),
            available=format_milli(available[key]),
            short_by=format_milli(need - available[key]),
            nominal=format_milli(account.total[key]),
            used=format_milli(tree.actual.used[account, key]),
        )
        for key, need in wanted.items()
        if need > available[key]
    ]


def _loans(shortages: list[Shortage], terms: Terms) -> list[str]:
    """Why a queue can be short although it is within its own quota."""
    lent = [
        s.resource
        for s in shortages
        if parse_quantity(s.used) + parse_quantity(s.needed) <= parse_quantity(s.nominal)
    ]
    if not lent or (cohort := terms.queue.cohort) is None:
        return []
    note = f"the rest of its {lent[0]} is lent or promised to other jobs of cohort {cohort}"
    is_patient = terms.queue.preemption.reclaim_within_cohort == "never"
    return [note + "; reclaim_within_cohort would take it back" * is_patient]


def _notes(job: Assignment, ledger: Ledger, terms: Terms, ahead: int) -> list[str]:
    queue, notes = terms.queue, []
    if job.evicted_to is not None:
        notes.append(f"it gives up all but {job.evicted_to} of its slots: {job.cause}")
    elif job.promised:
        others = [other.job_id for other in terms.tree.leaving.values()][:_MOST_NAMED]
        notes.append(f"its quota is held for it, until {', '.join(others)} give up theirs")
    elif not job.slots:
        choices = (c for c in terms.choices(Shape.of(job)) if not c.fault) if terms.is_open else ()
        waits = filter(None, (obstacle(job, choice, terms) for choice in choices))
        notes += (f"nobody gives up quota for it, since it {wait.message}" for wait in waits)
        if not Shape.of(job).may_preempt:
            notes.append(f"it has preempted {job.preemptions} times in vain, and does so no more")
        if (limit := queue.max_running_jobs) is not None and ledger.admitted >= limit:
            notes.append(f"{ledger.admitted} jobs are admitted, and max_running_jobs is {limit}")
        if ahead and queue.strategy == "strict_fifo":
            first = ledger.jobs[min(line[0] for line in ledger.lines.values())[-1]]
            notes.append(f"the queue is strict_fifo, and job {first.job_id} is at its head")
    return notes


def _figures(choice: Choice, slots: int, terms: Terms, *, only_excess: bool) -> str:
    def most(key: Key) -> int:
        return Book().available(terms.account, key)

    return ", ".join(
        f"{key[1]} {format_milli(amount * slots)} of a quota of "
        + format_milli(terms.account.total[key])
        + f" ({format_milli(most(key))} with borrowing)" * (most(key) > terms.account.total[key])
        + f" on {key[0]}" * bool(key[0])
        for key, amount in choice.charge
        if amount * slots > most(key) or not only_excess
    )
