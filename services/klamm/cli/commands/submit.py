"""`klamm submit` sends jobs to a cluster."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from klamm.cli.options import (
    AsJson,
    AsPipeline,
    Files,
    connect,
)
from klamm.cli.submitting.flags import Given, with_job_flags

if TYPE_CHECKING:
    from klamm_schemas.job import Job

app = typer.Typer()


@app.command()
@with_job_flags
def submit(
    context: typer.Context,
    flags: Given,
    files: Files = None,
    wait: Annotated[
        bool, typer.Option("--wait", help="Wait for the jobs; exit with 1 unless all succeed.")
    ] = False,
    as_pipeline: AsPipeline = False,
    as_json: AsJson = False,
) -> None:
    """Submit jobs to the cluster, after any definitions and schedules in the same files.

    The flags set fields of the command after --, or of every job in the files. A script that the
    command names in this folder is sent with it. A job whose id exists is dropped, which is an
    error only if its spec differs.

    \b
    klamm submit --cpu 4 --memory 8Gi --timeout 2h -- ./train.sh
    klamm submit --each rows.csv --file model.py -- python train.py
    klamm submit --wait jobs.yaml
    klamm submit --pipeline etl.yaml
    """
    from klamm.cli.render.text import print_json, print_note
    from klamm.cli.results import exit_code_of, print_result, send
    from klamm.cli.submitting.near_names import warn_on_cluster
    from klamm.cli.submitting.work import read_work
    from klamm.cli.waiting import wait_for
    from klamm_schemas.commands import applying, scheduling

    work = read_work(files, context.obj, flags, as_pipeline=as_pipeline)
    client = connect()
    definitions = [*applying(work.definitions), *scheduling(work.schedules)]
    if code := exit_code_of(send(client, definitions, quiet=as_json)):
        raise typer.Exit(code)
    commands = [_command(job) for job in work.jobs]
    results = []
    for result in client.send(commands):
        if result.spec_differs and (as_written := work.without_scripts.get(result.job_id)):
            # A producer or an earlier release may have sent the same job, without its script.
            (result,) = client.send([_command(as_written)])
        print_result(result, quiet=as_json)
        results.append(result)
    sent = zip(work.jobs, results, strict=True)
    new = [job for job, result in sent if result.type != "rejected" and not result.finished_at]
    warn_on_cluster(client, new, work.definitions)
    if work.run_id:
        print_note(f"to see the whole run: klamm pipeline {work.run_id}")
    if not wait:
        if as_json:
            print_json({"results": results} | ({"pipeline": work.run_id} if work.run_id else {}))
        raise typer.Exit(exit_code_of(results))
    # A submit that is safe to repeat is the way to learn the answer that has not come yet.
    while unanswered := [n for n, result in enumerate(results) if result.type == "pending"]:
        again = client.send([commands[n] for n in unanswered])
        for position, result in zip(unanswered, again, strict=True):
            print_result(result, quiet=as_json, is_repeat=True)
            results[position] = result
    jobs = [result for result in results if not exit_code_of([result])]
    raise typer.Exit(max(wait_for(client, jobs, as_json=as_json), exit_code_of(results)))


def _command(job: "Job") -> dict[str, Any]:
    return {"type": "submit", "job": job.as_data()}
