"""`klamm wait` waits for jobs to finish."""

from typing import Annotated

import typer

from klamm.cli.options import (
    AsJson,
    JobIds,
    connect,
    read_duration,
)

app = typer.Typer()


@app.command("wait")
def wait_(
    job_ids: JobIds,
    timeout: Annotated[
        str | None, typer.Option(help="Give up after this long, such as 10m.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Wait for jobs to finish. Exits with 0 if all succeeded, 1 if not, and 124 on a timeout.

    \b
    klamm wait sweep-42 --timeout 10m
    """
    from klamm.cli.waiting import wait_for

    timeout_s = read_duration("--timeout", timeout).total_seconds() if timeout else float("inf")
    raise typer.Exit(wait_for(connect(), job_ids, as_json=as_json, timeout_s=timeout_s))
