"""`klamm list` lists jobs."""

import time
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from klamm.cli.completion import node_names
from klamm.cli.options import (
    AsJson,
    InStates,
    OfQueues,
    OfUsers,
    WithLabels,
    connect,
    read_labels,
    read_time,
)

app = typer.Typer()

_JOBS_SHOWN = 100
_COUNTING_S = 3


@app.command("list")
def list_(
    queues: OfQueues = None,
    states: InStates = None,
    labels: WithLabels = None,
    users: OfUsers = None,
    nodes: Annotated[
        list[str] | None,
        typer.Option(
            "--node",
            help="Only with an attempt that runs or ran there. May be repeated.",
            autocompletion=node_names,
        ),
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="Only those submitted since then.")
    ] = None,
    finished_since: Annotated[
        str | None, typer.Option(metavar="TIME", help="Only those that finished since then.")
    ] = None,
    search: Annotated[
        list[str] | None, typer.Option(help="Only with this in their id. May be repeated.")
    ] = None,
    limit: Annotated[
        int | None, typer.Option(min=1, help="At most this many. Default: 100, or all with --json.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List jobs, the newest first, and say how many there are.

    A job must have every label, and any one value of another filter that is repeated. A TIME is a
    duration back from now, or an ISO time, which is local unless it names a zone.

    \b
    klamm list --queue research --state queued --state running
    klamm list --label team=vision --search sweep
    klamm list --user ada --finished-since 12h
    """
    from itertools import islice

    from klamm.cli.render.jobs import listing_table, total_note
    from klamm.cli.render.text import print_json, print_note

    filters: dict[str, Any] = {
        "queue": queues,
        "state": states,
        "labels": read_labels(labels),
        "user": users,
        "node": nodes,
        "search": search,
        "since": None if since is None else read_time("--since", since),
        "finished_since": (
            None if finished_since is None else read_time("--finished-since", finished_since)
        ),
    }
    client = connect()
    found = client.jobs(**filters)
    if limit is None and not as_json:
        limit = _JOBS_SHOWN
    jobs = list(islice(found, limit))
    if not as_json:
        print(listing_table(jobs), flush=True)
    if len(jobs) == limit and not any(filters.values()):
        total, is_exact = max(limit, client.count_jobs()), True
    else:
        total, is_exact = _count_on(found, len(jobs))
    if as_json:
        print_json({"jobs": jobs, "total": total if is_exact else None})
    else:
        print_note(total_note(len(jobs), total, is_exact=is_exact))


def _count_on(rest: Iterator[object], count: int) -> tuple[int, bool]:
    """Returns the count, and whether it is whole. Each job must be read, so there is a deadline."""
    deadline = time.monotonic() + _COUNTING_S
    for _ in rest:
        count += 1
        if time.monotonic() > deadline:
            return count, False
    return count, True
