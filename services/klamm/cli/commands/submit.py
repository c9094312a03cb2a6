"""`klamm submit` sends jobs to a cluster."""

from typing import Annotated

import typer

from klamm.cli.options import (
    AsJson,
    Files,
    connect,
    read_work,
)

app = typer.Typer()


@app.command()
def submit(
    context: typer.Context,
    files: Files = None,
    wait: Annotated[
        bool, typer.Option("--wait", help="Wait for the jobs; exit with 1 unless all succeed.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Submit jobs to the cluster, after any definitions in the same files.

    A job whose id exists is dropped. That is an error only if its spec differs.

    \b
    klamm submit --wait jobs.yaml
    klamm submit -- python train.py
    """
    from klamm.cli.results import exit_code_of, send, send_and_print
    from klamm.cli.waiting import wait_for
    from klamm_schemas.commands import applying

    work = read_work(files, context.obj)
    client = connect()
    if code := exit_code_of(send(client, applying(work.definitions), quiet=as_json)):
        raise typer.Exit(code)
    commands = [{"type": "submit", "job": job.as_data()} for job in work.jobs]
    if not wait:
        raise typer.Exit(send_and_print(client, commands, as_json=as_json))
    results = send(client, commands, quiet=as_json)
    # A submit that is safe to repeat is the way to learn the answer that has not come yet.
    while unanswered := [n for n, result in enumerate(results) if result.type == "pending"]:
        again = send(client, [commands[n] for n in unanswered], quiet=as_json)
        for position, result in zip(unanswered, again, strict=True):
            results[position] = result
    jobs = [result for result in results if not exit_code_of([result])]
    raise typer.Exit(max(wait_for(client, jobs, as_json=as_json), exit_code_of(results)))
