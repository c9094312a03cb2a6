"""The commands that start and stop services."""

from typing import TYPE_CHECKING, Annotated

import typer

from klamm.cli.completion import service_names
from klamm.cli.options import AsJson, Directory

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
    from klamm.cli.render.text import progress, say
    from klamm.errors import KlammError
    from klamm.executor.node import NodeSettings
    from klamm.local.cluster.control import start_detached
    from klamm.local.cluster.folder import Folder
    from klamm.local.cluster.members import read_scale
    from klamm.local.cluster.supervisor import Supervisor
    from klamm.local.cluster.toolchain import find_toolchain
    from klamm.service.settings import ServiceSettings

    folder, instances = Folder(directory), read_scale(scale or [])
    # A bad variable is better refused here than by each service in its log.
    ServiceSettings.load()
    NodeSettings.load()
    if (roll := folder.roll()).is_supervised:
        if scale or not detach or not roll.is_ready:
            raise KlammError(
                f"a cluster is already running in {folder.path}; `klamm down` stops it"
            )
        _welcome(folder, is_chosen=directory is not None)
        return
    folder.create()
    tools = find_toolchain(progress)
    if detach:
        with progress("starting Kafka, Redis and the services"):
            start_detached(folder, instances)
        _welcome(folder, is_chosen=directory is not None)
    else:
        supervisor = Supervisor(folder, progress, say)
        supervisor.run(tools, instances, lambda: _welcome(folder, is_chosen=directory is not None))


def _welcome(folder: "Folder", *, is_chosen: bool) -> None:
    from shlex import quote

    from klamm.local.cluster.control import describe

    cluster = describe(folder)
    print("Klamm is up.")
    for name in ("kafka", "redis", "gateway", "token_file", "logs"):
        print(f"  {name:<12}{cluster[name]}")
    if is_chosen:
        print(f"To use it: export KLAMM_DIR={quote(str(folder.path))}")
    print("Try: klamm submit --wait -- echo hello, and klamm web", flush=True)


@app.command()
def down(directory: Directory = None) -> None:
    """Stop the local cluster and keep its data. Running attempts run again after `up`.

    \b
    klamm down
    """
    from klamm.local.cluster.control import stop
    from klamm.local.cluster.folder import Folder

    folder = Folder(directory)
    print("Klamm is down." if stop(folder) else f"No cluster is running in {folder.path}.")


@app.command()
def ps(directory: Directory = None, as_json: AsJson = False) -> None:
    """Show the local cluster's addresses and processes.

    \b
    klamm ps --json | jq -r .kafka
    """
    from klamm.cli.render.text import print_json, table
    from klamm.local.cluster.control import describe
    from klamm.local.cluster.folder import Folder

    cluster = describe(Folder(directory))
    if as_json:
        print_json(cluster)
        return
    rows = [list(process.values()) for process in cluster.pop("processes")]
    for name, value in cluster.items():
        print(f"{name:<12}{value}")
    print()
    print(table(("NAME", "INSTANCE", "PID", "RESTARTS", "HEALTH"), rows))


@app.command()
def doctor(directory: Directory = None, as_json: AsJson = False) -> None:
    """Check the broker, the topics, each service, the executors and Redis.

    It looks at the cluster that KLAMM_KAFKA and KLAMM_REDIS name, and else at the local one.
    Exits with 1 if it finds a fault.

    \b
    KLAMM_KAFKA=broker:9092 KLAMM_REDIS=redis://cache klamm doctor
    """
    from klamm.cli.render.doctor import run_doctor

    raise typer.Exit(run_doctor(directory, as_json=as_json))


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
