"""`klamm status` shows one job."""

from typing import TYPE_CHECKING

import typer

from klamm.cli.options import (
    AsJson,
    JobId,
    connect,
)

if TYPE_CHECKING:
    from klamm_schemas.status import AttemptStatus

app = typer.Typer()

_ATTEMPTS_READ = 1000


@app.command()
def status(job_id: JobId, as_json: AsJson = False) -> None:
    """Show a job: its state, what it waits for, its follow-ups and its attempts.

    \b
    klamm status sweep-42
    klamm status sweep-42 --json | jq .failed_indexes
    """
    from klamm.cli.render.status import status_page
    from klamm.cli.render.text import print_json

    client = connect()
    if as_json:
        print_json(client.status(job_id))
        return
    job = client.status(job_id, attempts=_ATTEMPTS_READ)

    def read_attempts(from_index: int, count: int) -> list["AttemptStatus"]:
        return client.status(job, attempts=count, from_index=from_index).attempts

    print(status_page(job, read_attempts))
