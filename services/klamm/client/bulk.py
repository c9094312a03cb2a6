"""The calls that change every job that passes a filter."""

from collections.abc import Mapping
from typing import TypedDict, Unpack

from klamm.client.queries import AnyOf, as_list, as_pairs
from klamm.client.steps import Request, Steps, ask, parse
from klamm.errors import BadInputError
from klamm_schemas.result import Result, Results

_TIMEOUT_S = 3600
"""The gateway answers only once it has dealt with every job, however many there are."""


class Filters(TypedDict, total=False):
    queue: AnyOf
    state: AnyOf
    user: AnyOf
    labels: Mapping[str, str] | None


def cancel_all(*, dry_run: bool = False, **filters: Unpack[Filters]) -> Steps[list[Result]]:
    """Cancel the unfinished jobs that pass every filter: `queue`, `state`, `user` and `labels`.

    With `dry_run` nothing is sent, and each job gets a result of the type `valid`.
    """
    return _control_all("cancel", filters, dry_run)


def delete_all(*, dry_run: bool = False, **filters: Unpack[Filters]) -> Steps[list[Result]]:
    """Delete the jobs that pass every filter, as `cancel_all` takes them."""
    return _control_all("delete", filters, dry_run)


def suspend_all(*, dry_run: bool = False, **filters: Unpack[Filters]) -> Steps[list[Result]]:
    """Suspend the unfinished jobs that pass every filter, as `cancel_all` takes them."""
    return _control_all("suspend", filters, dry_run)


def resume_all(*, dry_run: bool = False, **filters: Unpack[Filters]) -> Steps[list[Result]]:
    """Resume the suspended jobs that pass every filter, as `cancel_all` takes them."""
    return _control_all("resume", filters, dry_run)


def update_all(
    *,
    new_queue: str | None = None,
    priority: int | None = None,
    parallelism: int | None = None,
    dry_run: bool = False,
    **filters: Unpack[Filters],
) -> Steps[list[Result]]:
    """Change the unfinished jobs that pass every filter, as `cancel_all` takes them."""
    changes = {"new_queue": new_queue, "priority": priority, "parallelism": parallelism}
    return _control_all("update", filters, dry_run, **changes)


def _control_all(
    verb: str, filters: Filters, dry_run: bool, **changes: object
) -> Steps[list[Result]]:
    # A filter that was passed over would widen the command to other people's jobs.
    if unknown := filters.keys() - Filters.__annotations__.keys():
        raise BadInputError(f"{min(unknown)} is no filter; use queue, state, user or labels")
    query = {
        "queue": _any_of("queue", filters.get("queue")),
        "state": _any_of("state", filters.get("state")),
        "user": _any_of("user", filters.get("user")),
        "label": as_pairs(filters.get("labels")),
        "dry_run": dry_run,
        **changes,
    }
    answer = yield from ask(Request("POST", f"/v1/bulk/{verb}", query, timeout_s=_TIMEOUT_S), 0)
    return parse(Results, answer).results


def _any_of(name: str, values: AnyOf) -> list[str]:
    listed = as_list(values)
    if values is not None and not listed:
        raise BadInputError(f"{name}: is an empty list; leave it out to take any {name}")
    return listed
