"""`klamm cancel`, `delete`, `suspend`, `resume` and `retry` send one command for each job."""

import typer

from klamm.cli.options import (
    AnyJobIds,
    AsJson,
    InStates,
    JobIds,
    OfQueues,
    OfUsers,
    WithLabels,
    Yes,
    connect,
)

app = typer.Typer()

_HELP = """{summary}

Give ids, or filters. With filters it counts the jobs that it would change, and asks first.

\b
klamm {verb} sweep-42
klamm {verb} --user ada --label study=lr --yes
"""


def _add_verb(verb: str, summary: str) -> None:
    @app.command(verb, help=_HELP.format(verb=verb, summary=summary))
    def control_jobs(
        job_ids: AnyJobIds = None,
        labels: WithLabels = None,
        queues: OfQueues = None,
        states: InStates = None,
        users: OfUsers = None,
        yes: Yes = False,
        as_json: AsJson = False,
    ) -> None:
        from klamm.cli.bulk import control

        filters = {"queue": queues, "state": states, "user": users, "labels": labels}
        raise typer.Exit(control(verb, job_ids, filters, {}, is_confirmed=yes, as_json=as_json))


_add_verb("cancel", "Stop jobs for good. Their ids stay taken.")
_add_verb("delete", "Delete jobs, cancelling them first, and free their ids.")
_add_verb("suspend", "Stop jobs' attempts and free their quota, at no cost to their retries.")
_add_verb("resume", "Let suspended jobs go on.")


@app.command()
def retry(job_ids: JobIds, as_json: AsJson = False) -> None:
    """Run jobs' pending follow-ups now.

    \b
    klamm retry sweep-42
    """
    from klamm.cli.results import send_and_print

    commands = [{"type": "retry", "id": job_id} for job_id in job_ids]
    raise typer.Exit(send_and_print(connect(), commands, as_json=as_json))
