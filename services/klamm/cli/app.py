"""Puts the commands together."""

from typing import Annotated

import typer

from klamm.cli.commands import (
    apply,
    backup,
    control,
    dead_letters,
    definitions,
    doctor,
    down,
    events,
    explain,
    logs,
    node,
    pipeline,
    ps,
    rerun,
    results,
    run,
    schedule,
    serve,
    simulate,
    spec,
    status,
    submit,
    token,
    top,
    up,
    update,
    usage,
    validate,
    wait,
    web,
)
from klamm.cli.commands import list as list_

# `klamm --help` lists the commands in this order.
_WITHOUT_A_CLUSTER = (run, simulate, validate)
_FOR_SERVICES = (up, down, ps, doctor, serve, backup)
_FOR_JOBS = (submit, wait, rerun, status, spec, explain, list_, top, logs, results, update, control)
_FOR_PIPELINES_AND_SCHEDULES = (pipeline, schedule)
_FOR_QUEUES_AND_NODES = (apply, definitions, node)
_FOR_HISTORY = (events, dead_letters, usage)
_FOR_ACCESS = (web, token)

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for module in (
    *_WITHOUT_A_CLUSTER,
    *_FOR_SERVICES,
    *_FOR_JOBS,
    *_FOR_PIPELINES_AND_SCHEDULES,
    *_FOR_QUEUES_AND_NODES,
    *_FOR_HISTORY,
    *_FOR_ACCESS,
):
    app.add_typer(module.app)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"klamm {version('klamm')}")
        raise typer.Exit


@app.callback()
def klamm(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """A batch job scheduler whose only source of truth is Kafka.

    \b
    klamm run -- echo hello          run a job here, with no broker
    klamm up --detach                start a cluster on this machine
    klamm submit --wait job.yaml     run a job on it
    klamm --install-completion       complete commands, ids and queues in this shell
    """
