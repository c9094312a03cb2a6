"""The commands for jobs on a cluster."""

from typing import Annotated, Any, cast

import typer

from klamm.cli.completion import queue_names
from klamm.cli.options import (
    AsJson,
    Files,
    JobId,
    JobIds,
    OfQueue,
    WithLabels,
    connect,
    read_duration,
    read_labels,
    read_work,
)
from klamm.errors import BadInputError, RejectedError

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
    from klamm.cli.results import carry_out, exit_code_of, send
    from klamm.cli.waiting import wait_for
    from klamm_schemas.commands import applying

    work = read_work(files, context.obj)
    client = connect()
    if code := exit_code_of(send(client, applying(work.definitions), quiet=as_json)):
        raise typer.Exit(code)
    commands = [{"type": "submit", "job": job.as_data()} for job in work.jobs]
    if not wait:
        raise typer.Exit(carry_out(client, commands, as_json=as_json))
    results = send(client, commands, quiet=as_json)
    # A submit that is safe to repeat is the way to learn the answer that has not come yet.
    while unanswered := [n for n, result in enumerate(results) if result.type == "pending"]:
        again = send(client, [commands[n] for n in unanswered], quiet=as_json)
        for position, result in zip(unanswered, again, strict=True):
            results[position] = result
    jobs = [result for result in results if not exit_code_of([result])]
    raise typer.Exit(max(wait_for(client, jobs, as_json=as_json), exit_code_of(results)))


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
    from klamm.cli.results import exit_code_of, tell
    from klamm.cli.waiting import wait_for

    client = connect()
    try:
        result = client.rerun(job_id, new_id=new_id, failed=failed)
    except RejectedError as error:
        result = error.result
    tell(result, quiet=as_json)
    if wait and result.uid and not exit_code_of([result]):
        raise typer.Exit(wait_for(client, [result], as_json=as_json))
    if as_json:
        print_json({"results": [result]})
    raise typer.Exit(exit_code_of([result]) or int(wait))


@app.command()
def status(job_id: JobId, as_json: AsJson = False) -> None:
    """Show a job: its state, what it waits for, its follow-ups and its attempts.

    \b
    klamm status sweep-42
    klamm status sweep-42 --json | jq .failed_indexes
    """
    from klamm.cli.render.status import status_page
    from klamm.cli.render.text import print_json

    if as_json:
        print_json(connect().status(job_id))
    else:
        print(status_page(connect(), job_id))


@app.command()
def explain(job_id: JobId, as_json: AsJson = False) -> None:
    """Say in numbers why a job waits, and who preempted it.

    \b
    klamm explain sweep-42
    """
    from klamm.cli.render.explain import explanation_page
    from klamm.cli.render.text import print_json

    explanation = connect().explain(job_id)
    if as_json:
        print_json(explanation)
    else:
        print(explanation_page(explanation))


@app.command("list")
def list_(
    queue: OfQueue = None,
    state: Annotated[str | None, typer.Option(help="Only jobs in this state.")] = None,
    labels: WithLabels = None,
    search: Annotated[str | None, typer.Option(help="Only with this in their id.")] = None,
    limit: Annotated[
        int | None, typer.Option(min=1, help="At most this many. Default: 100, or all with --json.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List jobs, the newest first.

    \b
    klamm list --queue research --state queued
    klamm list --label team=vision --search sweep
    """
    from itertools import islice

    from klamm.cli.render.text import jobs_table, print_json, say

    found = connect().jobs(
        queue=queue, state=cast(Any, state), labels=read_labels(labels), search=search
    )
    jobs = list(islice(found, limit or (None if as_json else 100)))
    if as_json:
        print_json({"jobs": jobs})
        return
    print(jobs_table(jobs))
    if next(found, None):
        say("... and older jobs; raise --limit to see them")


@app.command()
def logs(
    job_id: JobId,
    index: Annotated[int, typer.Option(min=0)] = 0,
    attempt: Annotated[int | None, typer.Option(min=1, help="Default: the latest.")] = None,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Wait for more until the attempt ends.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Print an attempt's output, even if its node is gone.

    With --json and --follow, each piece is a line of JSON.

    \b
    klamm logs sweep-42 --index 3 --follow
    """
    import json
    import sys

    client = connect()
    for text in (
        client.follow_logs(job_id, index=index, attempt=attempt)
        if follow
        else [client.logs(job_id, index=index, attempt=attempt)]
    ):
        shown = json.dumps({"id": job_id, "index": index, "text": text}) + "\n" if as_json else text
        sys.stdout.buffer.write(shown.encode())
        sys.stdout.buffer.flush()


@app.command()
def update(
    job_id: JobId,
    queue: Annotated[
        str | None, typer.Option(help="Move it to this queue.", autocompletion=queue_names)
    ] = None,
    priority: int | None = None,
    parallelism: int | None = None,
    as_json: AsJson = False,
) -> None:
    """Change the queue, the priority or the parallelism of a job that has not finished.

    \b
    klamm update sweep-42 --priority 10 --parallelism 50
    """
    from klamm.cli.results import carry_out

    changes = {"queue": queue, "priority": priority, "parallelism": parallelism}
    if all(value is None for value in changes.values()):
        raise BadInputError("give --queue, --priority or --parallelism")
    command = {"type": "update", "id": job_id, **changes}
    raise typer.Exit(carry_out(connect(), [command], as_json=as_json))


def _add_verb(verb: str, summary: str) -> None:
    @app.command(verb, help=f"{summary}\n\n\b\nklamm {verb} sweep-42")
    def control(job_ids: JobIds, as_json: AsJson = False) -> None:
        from klamm.cli.results import carry_out

        commands = [{"type": verb, "id": job_id} for job_id in job_ids]
        raise typer.Exit(carry_out(connect(), commands, as_json=as_json))


_add_verb("cancel", "Stop jobs for good. Their ids stay taken.")
_add_verb("delete", "Delete jobs, cancelling them first, and free their ids.")
_add_verb("suspend", "Stop jobs' attempts and free their quota, at no cost to their retries.")
_add_verb("resume", "Let suspended jobs go on.")
_add_verb("retry", "Run jobs' pending follow-ups now.")
