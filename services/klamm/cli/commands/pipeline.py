"""`klamm pipeline` shows jobs that depend on each other as a whole."""

from typing import Annotated

import typer

from klamm.cli.options import AsJson, JobId, connect

app = typer.Typer()


@app.command()
def pipeline(
    run_or_job_id: JobId,
    wait: Annotated[
        bool, typer.Option("--wait", help="Wait for its end first; exit with 1 unless it succeeds.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show which stage of a pipeline runs, which waits and which has failed.

    ID is that of a run, as `klamm submit --pipeline` or a schedule makes it. A job's id gives its
    run, or else all the jobs that dependencies tie to it. A stage shows its latest rerun.

    \b
    klamm pipeline etl-monday
    """
    from klamm.cli.render.pipeline import pipeline_page
    from klamm.cli.render.text import print_json

    client = connect()
    status = client.pipeline(run_or_job_id)
    while wait and (left := [stage.job for stage in status.stages if not stage.job.finished_at]):
        client.wait(left[-1])
        status = client.pipeline(run_or_job_id)
    if as_json:
        print_json(status)
    else:
        print(pipeline_page(status))
    if wait and status.state != "succeeded":
        raise typer.Exit(1)
