"""`klamm up` starts a cluster on this machine."""

from typing import TYPE_CHECKING, Annotated

import typer

from klamm.cli.options import (
    Directory,
)

if TYPE_CHECKING:
    from klamm.local.cluster.folder import Folder

app = typer.Typer()


@app.command()
def up(
    directory: Directory = None,
    detach: Annotated[
        bool, typer.Option("--detach", "-d", help="Return once it is ready, and leave it running.")
    ] = False,
    scale: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=N", help="Run N instances of a service. May be repeated."),
    ] = None,
) -> None:
    """Start Kafka, Redis and every service on this machine.

    What is missing of Java, Maven, Kafka and Redis is fetched once. A process that dies is
    started again. Jobs are kept from one start to the next.

    \b
    klamm up --detach --scale scheduler=2
    """
    from klamm.cli.render.text import print_note, progress
    from klamm.errors import KlammError
    from klamm.executor.node import NodeSettings
    from klamm.local.cluster.children import read_scale
    from klamm.local.cluster.control import start_detached
    from klamm.local.cluster.folder import Folder
    from klamm.local.cluster.supervisor import Supervisor
    from klamm.local.cluster.toolchain import find_toolchain
    from klamm.service.settings import ServiceSettings

    folder, instances = Folder(directory), read_scale(scale or [])
    # A bad variable is better refused here than by each service in its log.
    ServiceSettings.load()
    NodeSettings.load()
    if (state := folder.read_state()).is_supervised:
        if scale or not detach or not state.is_ready:
            raise KlammError(
                f"a cluster is already running in {folder.path}; `klamm down` stops it"
            )
        _print_addresses(folder, is_chosen=directory is not None)
        return
    folder.create()
    tools = find_toolchain(progress)
    if detach:
        with progress("starting Kafka, Redis and the services"):
            start_detached(folder, instances)
        _print_addresses(folder, is_chosen=directory is not None)
    else:
        supervisor = Supervisor(folder, progress, print_note)
        supervisor.run(
            tools, instances, lambda: _print_addresses(folder, is_chosen=directory is not None)
        )


def _print_addresses(folder: "Folder", *, is_chosen: bool) -> None:
    from shlex import quote

    from klamm.local.cluster.control import describe

    cluster = describe(folder)
    print("Klamm is up.")
    for name in ("kafka", "redis", "gateway", "token_file", "logs"):
        print(f"  {name:<12}{cluster[name]}")
    if is_chosen:
        print(f"To use it: export KLAMM_DIR={quote(str(folder.path))}")
    print("Try: klamm submit --wait -- echo hello, and klamm web", flush=True)
