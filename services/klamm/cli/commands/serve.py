"""`klamm serve` runs one service."""

from typing import Annotated

import typer

from klamm.cli.completion import service_names

app = typer.Typer()


@app.command()
def serve(
    name: Annotated[str, typer.Argument(metavar="NAME", autocompletion=service_names)],
) -> None:
    """Run one service, configured by KLAMM_* variables.

    NAME is deduper, rescheduler, admission, scheduler, executor, projector, gateway,
    accounting or buildkite.

    \b
    KLAMM_KAFKA=broker:9092 klamm serve scheduler
    """
    from klamm.cli.services import run_named

    run_named(name)
