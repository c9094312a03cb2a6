"""`klamm status` shows one job."""

from contextlib import suppress
from threading import Thread
from typing import TYPE_CHECKING

import typer

from klamm.cli.options import (
    AsJson,
    JobId,
    connect,
)
from klamm.errors import KlammError

if TYPE_CHECKING:
    from klamm.client.blocking import Client
    from klamm_schemas.status import AttemptStatus, JobStatus

app = typer.Typer()

_ATTEMPTS_READ = 1000
_ESTIMATE_PATIENCE_S = 1.5


@app.command()
def status(job_id: JobId, as_json: AsJson = False) -> None:
    """Show a job: its state, what it waits for, what it has used, its progress and its attempts.

    For a queued job it also says when it is expected to start, if there is a basis for that.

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

    print(status_page(job, read_attempts, estimated_start_at(client, job)))


def estimated_start_at(client: "Client", job: "JobStatus") -> str | None:
    """The status comes from Redis, but this needs Kafka and the services, which may be down."""
    if job.state != "queued":
        return None
    answers: list[str | None] = []

    def ask() -> None:
        with suppress(KlammError):
            answers.append(client.explain(job).estimated_start_at)

    # A daemon, so that the command does not wait for a late answer when it exits.
    asking = Thread(target=ask, daemon=True)
    asking.start()
    asking.join(_ESTIMATE_PATIENCE_S)
    return answers[0] if answers else None
