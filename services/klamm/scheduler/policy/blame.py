"""Tells a bad node from a bad job.

A failure counts against a node only once the same work has succeeded on another, so a job that is
broken blames nobody. And the count must be too high for chance, given how often the program fails
on nodes where it also succeeds, so a job that is flaky blames nobody either.
"""

from typing import Literal

from klamm.scheduler.state.evidence import Case, Streak, Try
from klamm.scheduler.state.jobs import Job, Placement

Stage = Literal["start", "run"]

CANNOT_START_CODES = (125, 126, 127)
"""By the conventions of shells and of Docker."""

_LEAST_REFUTED = 3
_CHANCE = 0.0001
_CHANCE_OF_FAILED_STARTS = 1 / 8
"""These need less proof, since a program that cannot be found or started is seldom flaky."""


def case_name(job: Job, stage: Stage) -> str:
    return f"{stage} {job.program}"


def try_of(job: Job, placement: Placement, stage: Stage) -> Try:
    uid, index, number = placement.attempt
    subject: object = (uid, index)
    if stage == "start" and "$(" not in job.launch:
        # Until it has started, nothing but a variable in its command tells an attempt from others.
        subject = (hash(job.launch), job.demand.queue, job.needs)
    return Try(placement.node, uid, index, number == 1, placement.record.leased_at_ms, subject)


def is_at_fault(streak: Streak, case: Case, *, is_on_trial: bool) -> bool:
    if is_on_trial:
        return streak.refuted > 0
    if streak.refuted < _LEAST_REFUTED:
        return False
    # Laplace's rule, by which a program that is not known to work fails every other time.
    failure_rate = (case.failed_first_tries + 1) / (
        case.failed_first_tries + case.good_first_tries + 2
    )
    has_failed_starts = streak.refuted_starts >= _LEAST_REFUTED
    if has_failed_starts and failure_rate**streak.refuted_starts <= _CHANCE_OF_FAILED_STARTS:
        return True
    # Otherwise the cause may have been an outage of something else, which has passed.
    worked_at_ms = streak.worked_elsewhere_at_ms
    worked_meanwhile = worked_at_ms is not None and worked_at_ms <= streak.last_failed_at_ms
    return worked_meanwhile and failure_rate**streak.refuted <= _CHANCE
