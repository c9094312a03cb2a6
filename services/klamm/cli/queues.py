"""The commands for queues and nodes."""

from collections.abc import Mapping
from typing import Annotated

import typer

from klamm.cli.options import AsJson, connect, read_work
from klamm.runtime.errors import BadInputError

app = typer.Typer()
queue_app = typer.Typer(no_args_is_help=True, help="Look at queues.")
node_app = typer.Typer(no_args_is_help=True, help="Look at nodes, and take them out of service.")
app.add_typer(queue_app, name="queue")
app.add_typer(node_app, name="node")


@app.command()
def apply(
    files: Annotated[list[str], typer.Argument(metavar="FILE...")], as_json: AsJson = False
) -> None:
    """Create queues, or replace their whole definitions.

    \b
    klamm apply examples/queues.yaml
    """
    from klamm.cli.results import carry_out

    work = read_work(files, None)
    if work.jobs:
        raise BadInputError(f"{', '.join(files)}: holds jobs, which are for `klamm submit`")
    commands = [{"type": "apply_queue", "queue": q.model_dump(mode="json")} for q in work.queues]
    raise typer.Exit(carry_out(connect(), commands, as_json=as_json))


@queue_app.command("list")
def list_queues(as_json: AsJson = False) -> None:
    """List the queues and their quotas."""
    from klamm.cli.show import print_json, table

    queues = connect().queues()
    if as_json:
        print_json({"queues": queues})
        return
    rows = [
        (
            q["name"],
            q["cohort"],
            q["pool"],
            _pairs({n: v["nominal"] for n, v in q["quota"].items()}),
        )
        for q in queues
    ]
    print(table(("NAME", "COHORT", "POOL", "QUOTA"), rows))


@node_app.command("list")
def list_nodes(as_json: AsJson = False) -> None:
    """List the nodes and their resources."""
    from klamm.cli.show import print_json, table

    nodes = connect().nodes()
    if as_json:
        print_json({"nodes": nodes})
        return
    rows = [(n.name, n.pool, n.state, _pairs(n.resources), _own_labels(n.labels)) for n in nodes]
    print(table(("NAME", "POOL", "STATE", "RESOURCES", "LABELS"), rows))


def _add_node_verb(verb: str, summary: str) -> None:
    @node_app.command(verb, help=summary)
    def control(
        name: Annotated[str, typer.Argument(metavar="NAME")],
        pool: Annotated[str | None, typer.Option(help="If the name is in several.")] = None,
        as_json: AsJson = False,
    ) -> None:
        from klamm.cli.results import carry_out

        gateway = connect()
        pools = {pool} if pool else {node.pool for node in gateway.nodes() if node.name == name}
        if len(pools) > 1:
            raise BadInputError(f"{name} is in the pools {', '.join(sorted(pools))}; give --pool")
        command = {"type": verb, "node": name, "pool": next(iter(pools), "default")}
        raise typer.Exit(carry_out(gateway, [command], as_json=as_json))


_add_node_verb("cordon", "Place nothing more on a node. What runs there goes on.")
_add_node_verb("uncordon", "Let a cordoned or drained node take attempts again.")
_add_node_verb("drain", "Cordon a node and stop its attempts, which run again at no cost.")


def _own_labels(labels: Mapping[str, str]) -> str | None:
    return _pairs({k: v for k, v in labels.items() if not k.startswith("kubernetes.io/")})


def _pairs(values: Mapping[str, str]) -> str | None:
    return ",".join(f"{name}={value}" for name, value in values.items()) or None
