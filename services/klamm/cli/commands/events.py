"""`klamm events` prints or follows events."""

from typing import Annotated

import typer

from klamm.cli.completion import job_ids
from klamm.cli.options import (
    OfQueues,
    WithLabels,
    connect,
    read_labels,
    read_time,
)

app = typer.Typer()


@app.command()
def events(
    jobs: Annotated[
        list[str] | None,
        typer.Option(
            "--job", metavar="ID", help="Only of this job. May be repeated.", autocompletion=job_ids
        ),
    ] = None,
    queues: OfQueues = None,
    labels: WithLabels = None,
    types: Annotated[
        list[str] | None, typer.Option("--type", help="Only of this type. May be repeated.")
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(help="How far back, or an ISO time. Default: 1h, or 0s with --follow."),
    ] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Wait for more.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print each as a line of JSON.")] = False,
) -> None:
    """Print events. Those of one job are in order. Answers to `explain` need --type.

    \b
    klamm events --job sweep-42
    klamm events --follow --queue research --type finished
    """
    from pydantic_core import to_json

    from klamm.cli.render.events import event_line

    if not since and not follow:
        since = "1h"
    for event, _ in connect().events(
        job=jobs,
        queue=queues,
        labels=read_labels(labels),
        types=types or (),
        since=read_time("--since", since) if since else None,
        follow=follow,
    ):
        if event.type == "explained" and not types:
            continue
        line = to_json(event, ensure_ascii=True).decode() if as_json else event_line(event)
        print(line, flush=True)
