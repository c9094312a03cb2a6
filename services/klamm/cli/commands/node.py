"""`klamm node` lists, cordons, uncordons and drains nodes."""

from typing import Annotated

import typer

from klamm.cli.completion import node_names
from klamm.cli.options import AsJson, connect
from klamm.errors import BadInputError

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


def _add_node_verb(verb: str, summary: str) -> None:
    @node_app.command(verb, help=f"{summary}\n\n\b\nklamm node {verb} n-1")
    def control(
        name: Annotated[str, typer.Argument(metavar="NAME", autocompletion=node_names)],
        pool: Annotated[str | None, typer.Option(help="If the name is in several.")] = None,
        as_json: AsJson = False,
    ) -> None:
        from klamm.cli.results import send_and_print

        client = connect()
        pools = {pool} if pool else {node.pool for node in client.nodes() if node.name == name}
        if len(pools) > 1:
            raise BadInputError(f"{name} is in the pools {', '.join(sorted(pools))}; give --pool")
        command = {"type": verb, "node": name, "pool": next(iter(pools), "default")}
        raise typer.Exit(send_and_print(client, [command], as_json=as_json))


_add_node_verb("cordon", "Place nothing more on a node. What runs there goes on.")
_add_node_verb("uncordon", "Let a cordoned, drained or quarantined node take attempts again.")
_add_node_verb("drain", "Cordon a node and stop its attempts, which run again at no cost.")
