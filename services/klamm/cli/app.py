"""Puts the commands together."""

from typing import Annotated

import typer

from klamm.cli.commands import definitions as queues
from klamm.cli.commands import events as records
from klamm.cli.commands import node as nodes
from klamm.cli.commands import run as here
from klamm.cli.commands import submit as jobs
from klamm.cli.commands import token as access
from klamm.cli.commands import up as cluster

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for module in (here, cluster, jobs, queues, nodes, records, access):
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
