"""`klamm node` lists, cordons, uncordons and drains nodes."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from klamm.cli.completion import node_names
from klamm.cli.options import AsJson, connect, read_labels, read_time
from klamm.errors import BadInputError

if TYPE_CHECKING:
    from klamm_schemas.status import LoadedNode

app = typer.Typer()
node_app = typer.Typer(no_args_is_help=True, help="Look at nodes, and take them out of service.")
app.add_typer(node_app, name="node")


@node_app.command("list")
def list_nodes(as_json: AsJson = False) -> None:
    """List the nodes, their resources and their load.

    USED is what a node's attempts have asked for, and MEASURED is what they really use.

    \b
    klamm node list
    """
    from klamm.cli.render.node import nodes_table
    from klamm.cli.render.text import print_json

    nodes = connect().nodes()
    if as_json:
        print_json({"nodes": nodes})
    else:
        print(nodes_table(nodes))


Name = Annotated[str | None, typer.Argument(metavar="[NAME]", autocompletion=node_names)]
Labels = Annotated[
    list[str] | None,
    typer.Option("--label", metavar="NAME=VALUE", help="Instead of NAME: all nodes that have it."),
]
Pool = Annotated[str | None, typer.Option(help="If the name is in several.")]
Reason = Annotated[str | None, typer.Option(metavar="TEXT", help="It is shown with the node.")]


@node_app.command()
def cordon(
    name: Name = None,
    labels: Labels = None,
    pool: Pool = None,
    reason: Reason = None,
    as_json: AsJson = False,
) -> None:
    """Place nothing more on a node. What runs there goes on.

    \b
    klamm node cordon n-1
    """
    _send({"type": "cordon", "reason": reason}, name, labels, pool, as_json=as_json)


@node_app.command()
def uncordon(
    name: Name = None, labels: Labels = None, pool: Pool = None, as_json: AsJson = False
) -> None:
    """Let a cordoned, drained or quarantined node take attempts again, and call off its drain.

    \b
    klamm node uncordon n-1
    """
    _send({"type": "uncordon"}, name, labels, pool, as_json=as_json)


@node_app.command()
def drain(
    name: Name = None,
    labels: Labels = None,
    pool: Pool = None,
    at: Annotated[
        str | None, typer.Option(metavar="TIME", help="An ISO time, or 2h from now. Default: now.")
    ] = None,
    reason: Reason = None,
    as_json: AsJson = False,
) -> None:
    """Cordon a node and stop its attempts, which run again at no cost.

    Until the time of --at, the node takes only attempts whose timeout ends before then.

    \b
    klamm node drain n-1
    klamm node drain --label rack=r7 --at 2d --reason "new switch"
    """
    if at:
        now, time = datetime.now(UTC), read_time("--at", at, is_ahead=True)
        if time < now:
            raise BadInputError(
                f"--at: {time:%Y-%m-%dT%H:%MZ} has passed; leave it out to drain now"
            )
        at = time.isoformat()
    _send({"type": "drain", "at": at, "reason": reason}, name, labels, pool, as_json=as_json)


def _send(
    fields: dict[str, str | None],
    name: str | None,
    labels: list[str] | None,
    pool: str | None,
    *,
    as_json: bool,
) -> None:
    from klamm.cli.results import send_and_print

    if (name is None) == (not labels):
        raise BadInputError("give either the name of a node, or --label")
    wanted, client = read_labels(labels), connect()
    pools = [pool] if pool else _pools_with(client.nodes(), name, wanted)
    if name and len(pools) > 1:
        raise BadInputError(f"{name} is in the pools {', '.join(pools)}; give --pool")
    # A gateway of an earlier release would refuse a field that it does not know, even as a null.
    command = {k: v for k, v in {**fields, "node": name, "labels": wanted}.items() if v}
    commands = [command | {"pool": each} for each in pools or ["default"]]
    raise typer.Exit(send_and_print(client, commands, as_json=as_json))


def _pools_with(nodes: "list[LoadedNode]", name: str | None, labels: dict[str, str]) -> list[str]:
    chosen = (n for n in nodes if name in (None, n.name) and labels.items() <= n.labels.items())
    return sorted({node.pool for node in chosen})
