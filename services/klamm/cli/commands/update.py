"""`klamm update` changes jobs that have not finished."""

from typing import Annotated

import typer

from klamm.cli.completion import queue_names
from klamm.cli.options import AnyJobIds, AsJson, InStates, OfUsers, WithLabels, Yes
from klamm.errors import BadInputError

app = typer.Typer()


@app.command()
def update(
    job_ids: AnyJobIds = None,
    queue: Annotated[
        str | None, typer.Option(help="Move them to this queue.", autocompletion=queue_names)
    ] = None,
    priority: Annotated[int | None, typer.Option(help="Higher goes first.")] = None,
    parallelism: Annotated[int | None, typer.Option(help="The most attempts at once.")] = None,
    labels: WithLabels = None,
    in_queues: Annotated[
        list[str] | None,
        typer.Option(
            "--in-queue", help="Only of this queue. May be repeated.", autocompletion=queue_names
        ),
    ] = None,
    states: InStates = None,
    users: OfUsers = None,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Change the queue, the priority or the parallelism of jobs that have not finished.

    Give ids, or filters. With filters it counts the jobs, and asks first.

    \b
    klamm update sweep-42 --priority 10 --parallelism 50
    klamm update --in-queue research --state queued --queue overflow
    """
    from klamm.cli.bulk import control

    changes = {"queue": queue, "priority": priority, "parallelism": parallelism}
    if all(value is None for value in changes.values()):
        raise BadInputError("give --queue, --priority or --parallelism")
    filters = {"queue": in_queues, "state": states, "user": users, "labels": labels}
    code = control("update", job_ids, filters, changes, is_confirmed=yes, as_json=as_json)
    raise typer.Exit(code)
