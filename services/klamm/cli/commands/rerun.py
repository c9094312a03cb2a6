"""`klamm rerun` runs a finished job again."""

from typing import Annotated

import typer

from klamm.cli.options import (
    AsJson,
    JobId,
    connect,
)
from klamm.errors import BadInputError, RejectedError

app = typer.Typer()


@app.command()
def rerun(
    job_id: JobId,
    failed: Annotated[
        bool, typer.Option("--failed", help="Only the indexes that did not succeed.")
    ] = False,
    repair: Annotated[
        bool,
        typer.Option("--repair", help="Also what made it fail, and all that failed because of it."),
    ] = False,
    new_id: Annotated[str | None, typer.Option("--id", help="Default: made up.")] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Wait for the new jobs.")] = False,
    as_json: AsJson = False,
) -> None:
    """Run a finished job again, under a new id.

    With --repair, ID may also be a pipeline's run. Each job and index that has succeeded is kept.

    \b
    klamm rerun sweep-42 --failed
    klamm rerun etl-monday --repair --wait
    """
    from klamm.cli.render.text import print_json, print_note
    from klamm.cli.results import exit_code_of, print_result
    from klamm.cli.waiting import wait_for

    if repair and new_id:
        raise BadInputError("--id: names one job, and --repair may make several")
    client = connect()
    try:
        if repair:
            results = client.repair(job_id)
        else:
            results = [client.rerun(job_id, new_id=new_id, failed=failed)]
    except RejectedError as error:
        results = [error.result]
    if not results:
        print_note(f"{job_id}: nothing has failed, so nothing runs again")
    for result in results:
        print_result(result, quiet=as_json)
    code = exit_code_of(results)
    if wait and not code and all(result.uid for result in results):
        raise typer.Exit(wait_for(client, results, as_json=as_json))
    if as_json:
        print_json({"results": results})
    # With --wait, no service has answered yet, so there is no job to wait for.
    raise typer.Exit(code or int(wait))
