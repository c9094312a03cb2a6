"""`klamm apply` creates or replaces queues, the definitions around them, and schedules."""

from typing import Annotated

import typer

from klamm.cli.options import (
    AsJson,
    connect,
)
from klamm.errors import BadInputError

app = typer.Typer()


@app.command()
def apply(
    files: Annotated[list[str], typer.Argument(metavar="FILE...")], as_json: AsJson = False
) -> None:
    """Create queues, the definitions around them, and schedules, or replace them whole.

    It also takes CronJob manifests, and Kueue's. A script that a schedule's command names in this
    folder is sent with it.

    \b
    klamm apply examples/queues.yaml
    """
    from klamm.cli.render.text import print_note
    from klamm.cli.results import send_and_print
    from klamm.cli.submitting.near_names import warn_on_cluster
    from klamm.cli.submitting.work import with_scripts
    from klamm.files.jobs import read_files
    from klamm_schemas.commands import applying, scheduling

    work = read_files(files)
    for notice in work.notices:
        print_note(notice)
    if work.scenarios:
        raise BadInputError(f"{', '.join(files)}: a scenario is for `klamm simulate`")
    if work.jobs:
        raise BadInputError(f"{', '.join(files)}: holds jobs, which are for `klamm submit`")
    commands = [*applying(work.definitions), *scheduling(map(with_scripts, work.schedules))]
    client = connect()
    code = send_and_print(client, commands, as_json=as_json)
    jobs = [job for schedule in work.schedules for job in schedule.templates]
    warn_on_cluster(client, jobs, work.definitions)
    raise typer.Exit(code)
