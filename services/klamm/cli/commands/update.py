"""`klamm update` changes a job that has not finished."""

from typing import Annotated

import typer

from klamm.cli.completion import queue_names
from klamm.cli.options import (
    AsJson,
    JobId,
    connect,
)
from klamm.errors import BadInputError

app = typer.Typer()


@app.command()
def update(
    job_id: JobId,
    queue: Annotated[
        str | None, typer.Option(help="Move it to this queue.", autocompletion=queue_names)
    ] = None,
    priority: Annotated[int | None, typer.Option(help="Higher goes first.")] = None,
    parallelism: Annotated[int | None, typer.Option(help="The most attempts at once.")] = None,
    as_json: AsJson = False,
) -> None:
    """Change the queue, the priority or the parallelism of a job that has not finished.

    \b
    klamm update sweep-42 --priority 10 --parallelism 50
    """
    from klamm.cli.results import send_and_print

    changes = {"queue": queue, "priority": priority, "parallelism": parallelism}
    if all(value is None for value in changes.values()):
        raise BadInputError("give --queue, --priority or --parallelism")
    command = {"type": "update", "id": job_id, **changes}
    raise typer.Exit(send_and_print(connect(), [command], as_json=as_json))
