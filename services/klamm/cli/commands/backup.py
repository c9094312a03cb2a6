"""`klamm backup` and `klamm restore` copy a cluster to a file, and from there into another."""

import os
from collections.abc import Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, TypeVar

import typer

from klamm.cli.options import AsJson, Directory
from klamm.errors import BadInputError, UnavailableError

if TYPE_CHECKING:
    from klamm.runtime.kafka.clients import Clients

T = TypeVar("T")

app = typer.Typer()

Keyring = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="The gateway's named tokens. Default: KLAMM_KEYRING_FILE, or the local cluster's.",
    ),
]
NoTokens = Annotated[bool, typer.Option("--no-tokens", help="Leave the tokens out.")]


class _Cluster(NamedTuple):
    clients: "Clients"
    keyring: Path | None


@app.command()
def backup(
    file: Annotated[str, typer.Argument(metavar="FILE", help="- is standard output.")],
    directory: Directory = None,
    keyring: Keyring = None,
    no_tokens: NoTokens = False,
    as_json: AsJson = False,
) -> None:
    """Save one consistent copy of a live cluster's definitions, jobs, usage, cordons and tokens.

    It reads the cluster that KLAMM_KAFKA names, and else the local one. The cluster goes on
    working. Events and output are not saved.

    \b
    klamm backup monday.klamm
    """
    from klamm.backup.capture import capture
    from klamm.backup.file import STANDARD_STREAM, replacing, write_snapshot
    from klamm.backup.tokens import read_tokens
    from klamm.cli.render.backup import backup_summary, summary_line
    from klamm.cli.render.text import print_json, print_note

    if as_json and file == STANDARD_STREAM:
        raise BadInputError("--json needs standard output to itself; name a file")
    if keyring and not keyring.exists():
        raise BadInputError(f"--keyring: there is no file {keyring}")
    cluster = _find_cluster(directory, keyring)
    tokens = read_tokens(cluster.keyring) if cluster.keyring and not no_tokens else []
    with replacing(file) as output:
        snapshot = _run(cluster, capture(cluster.clients))
        snapshot.tokens = tokens
        write_snapshot(snapshot, output)
    if not (cluster.keyring or no_tokens):
        print_note("no tokens were saved; to save them, name the gateway's file with --keyring")
    summary = backup_summary(snapshot)
    if as_json:
        print_json(summary)
    elif file == STANDARD_STREAM:
        print_note(summary_line("saved", summary))
    else:
        print(summary_line("saved", summary))


@app.command()
def restore(
    file: Annotated[str, typer.Argument(metavar="FILE", help="- is standard input.")],
    directory: Directory = None,
    keyring: Keyring = None,
    no_tokens: NoTokens = False,
    as_json: AsJson = False,
) -> None:
    """Load a backup into an empty cluster, which may have another number of partitions.

    It writes to the cluster that KLAMM_KAFKA names, and else to the local one. Its services may be
    running. If it has no topics yet, they are created with KLAMM_PARTITIONS. Attempts that were
    running count as lost, and run again at no cost to their retries.

    \b
    KLAMM_KAFKA=broker:9092 KLAMM_PARTITIONS=12 klamm restore monday.klamm
    """
    from klamm.backup.file import read_snapshot
    from klamm.backup.loading import load
    from klamm.backup.tokens import add_tokens, check_tokens
    from klamm.cli.render.backup import backup_summary, summary_line
    from klamm.cli.render.text import print_json

    snapshot = read_snapshot(file)
    cluster = _find_cluster(directory, keyring)
    if no_tokens:
        snapshot.tokens = []
    if snapshot.tokens:
        if cluster.keyring is None:
            raise BadInputError(
                "the backup has tokens; name the gateway's file with --keyring, or say --no-tokens"
            )
        check_tokens(snapshot.tokens, cluster.keyring)

    def restore_tokens() -> None:
        if snapshot.tokens and cluster.keyring:
            add_tokens(snapshot.tokens, cluster.keyring)

    restored = _run(cluster, load(cluster.clients, snapshot, restore_tokens))
    summary = backup_summary(snapshot) | restored._asdict()
    if as_json:
        print_json(summary)
    else:
        print(summary_line("restored", summary))


def _find_cluster(directory: Path | None, keyring: Path | None) -> _Cluster:
    from klamm.local.cluster.folder import Folder
    from klamm.runtime.kafka.clients import Clients
    from klamm.service.logs import configure_logging
    from klamm.service.settings import ServiceSettings

    configure_logging("backup", "warning")
    settings = ServiceSettings.load()
    if keyring is None and (named := os.environ.get("KLAMM_KEYRING_FILE")):
        keyring = Path(named)
    if os.environ.get("KLAMM_KAFKA") and not directory:
        return _Cluster(Clients(settings, "backup"), keyring)
    if os.environ.get("KLAMM_GATEWAY") and not directory:
        raise BadInputError(
            "a backup does not go through the gateway; set KLAMM_KAFKA as for a service, "
            "or name a local cluster with --dir"
        )
    folder = Folder(directory)
    local = ServiceSettings.model_construct(
        kafka=folder.read_running_state().address("kafka"), topic_prefix=settings.topic_prefix
    )
    return _Cluster(Clients(local, "backup"), keyring or folder.keyring_file)


def _run(cluster: _Cluster, work: Coroutine[Any, Any, T]) -> T:
    import asyncio

    from klamm.runtime.kafka.clients import BROKER_ERRORS, cause_of
    from klamm_schemas.codec import FormatError

    try:
        return asyncio.run(work)
    except BROKER_ERRORS as error:
        where = cluster.clients.settings.kafka
        raise UnavailableError(f"Kafka at {where}: {cause_of(error)}") from None
    except FormatError as error:
        raise BadInputError(str(error)) from None
