"""`klamm cancel`, `delete`, `suspend`, `resume` and `retry` send one command for each job id."""

import typer

from klamm.cli.options import (
    AsJson,
    JobIds,
    connect,
)

app = typer.Typer()


def _add_verb(verb: str, summary: str) -> None:
    @app.command(verb, help=f"{summary}\n\n\b\nklamm {verb} sweep-42")
    def control(job_ids: JobIds, as_json: AsJson = False) -> None:
        from klamm.cli.results import send_and_print

        commands = [{"type": verb, "id": job_id} for job_id in job_ids]
        raise typer.Exit(send_and_print(connect(), commands, as_json=as_json))


_add_verb("cancel", "Stop jobs for good. Their ids stay taken.")
_add_verb("delete", "Delete jobs, cancelling them first, and free their ids.")
_add_verb("suspend", "Stop jobs' attempts and free their quota, at no cost to their retries.")
_add_verb("resume", "Let suspended jobs go on.")
_add_verb("retry", "Run jobs' pending follow-ups now.")
