"""`klamm rerun` runs a finished job again."""

from typing import Annotated

import typer

from klamm.cli.options import (
    AsJson,
    JobId,
    connect,
)
from klamm.errors import RejectedError

app = typer.Typer()


@app.command()
def rerun(
    job_id: JobId,
    failed: Annotated[
        bool, typer.Option("--failed", help="Only the indexes that did not succeed.")
    ] = False,
    new_id: Annotated[str | None, typer.Option("--id", help="Default: made up.")] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Wait for the new job.")] = False,
    as_json: AsJson = False,
) -> None:
    """Run a finished job again, under a new id.

    \b
    klamm rerun sweep-42 --failed
    """
    from klamm.cli.render.text import print_json
    from klamm.cli.results import exit_code_of, print_result
    from klamm.cli.waiting import wait_for

    client = connect()
    try:
        result = client.rerun(job_id, new_id=new_id, failed=failed)
    except RejectedError as error:
        result = error.result
    print_result(result, quiet=as_json)
    if wait and result.uid and not exit_code_of([result]):
        raise typer.Exit(wait_for(client, [result], as_json=as_json))
    if as_json:
        print_json({"results": [result]})
    if code := exit_code_of([result]):
        raise typer.Exit(code)
    if wait:
        # No service has answered yet, so there is no job to wait for.
        raise typer.Exit(1)
