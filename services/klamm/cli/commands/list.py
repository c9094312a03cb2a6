"""`klamm list` lists jobs."""

from typing import Annotated, Any, cast

import typer

from klamm.cli.options import (
    AsJson,
    OfQueue,
    WithLabels,
    connect,
    read_labels,
)

app = typer.Typer()

_JOBS_SHOWN = 100


@app.command("list")
def list_(
    queue: OfQueue = None,
    state: Annotated[str | None, typer.Option(help="Only jobs in this state.")] = None,
    labels: WithLabels = None,
    search: Annotated[str | None, typer.Option(help="Only with this in their id.")] = None,
    limit: Annotated[
        int | None, typer.Option(min=1, help="At most this many. Default: 100, or all with --json.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List jobs, the newest first.

    \b
    klamm list --queue research --state queued
    klamm list --label team=vision --search sweep
    """
    from itertools import islice

    from klamm.cli.render.text import jobs_table, print_json, print_note

    found = connect().jobs(
        queue=queue, state=cast(Any, state), labels=read_labels(labels), search=search
    )
    if limit is None and not as_json:
        limit = _JOBS_SHOWN
    jobs = list(islice(found, limit))
    if as_json:
        print_json({"jobs": jobs})
        return
    print(jobs_table(jobs))
    if next(found, None):
        print_note("... and older jobs; raise --limit to see them")
