"""`klamm spec` prints a job as it was submitted."""

import typer

from klamm.cli.options import AsJson, JobId, connect

app = typer.Typer()


@app.command()
def spec(job_id: JobId, as_json: AsJson = False) -> None:
    """Print a job as it was submitted, as YAML that `submit` accepts.

    The values of `env` and `files` are null unless your token may control the job.

    \b
    klamm spec sweep-42 > sweep.yaml
    """
    from klamm.cli.render.documents import print_yaml
    from klamm.cli.render.text import print_json, print_note

    job = connect().spec(job_id)
    if as_json:
        print_json(job)
    else:
        print_yaml([job])
    if hidden := [field for field in ("env", "files") if None in job.get(field, {}).values()]:
        fields = " and ".join(hidden)
        print_note(f"The values of {fields} are hidden, since your token may not control this job.")
