"""`klamm apply` creates or replaces queues, cohorts, flavors and aliases."""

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
    """Create queues, cohorts, flavors and aliases, or replace their whole definitions.

    It also takes Kueue's ClusterQueue, Cohort, ResourceFlavor and LocalQueue manifests.

    \b
    klamm apply examples/queues.yaml
    """
    from klamm.cli.results import send_and_print
    from klamm.files.jobs import read_files
    from klamm_schemas.commands import applying

    work = read_files(files)
    if work.scenarios:
        raise BadInputError(f"{', '.join(files)}: a scenario is for `klamm simulate`")
    if work.jobs:
        raise BadInputError(f"{', '.join(files)}: holds jobs, which are for `klamm submit`")
    raise typer.Exit(send_and_print(connect(), applying(work.definitions), as_json=as_json))
