"""The commands for queues, cohorts, flavors and aliases."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from klamm.cli.options import AsJson, connect, read_work
from klamm.errors import BadInputError

if TYPE_CHECKING:
    from klamm.client.queries import Plural

app = typer.Typer()

Rows = Iterator[Sequence[object]]


@app.command()
def apply(
    files: Annotated[list[str], typer.Argument(metavar="FILE...")], as_json: AsJson = False
) -> None:
    """Create queues, cohorts, flavors and aliases, or replace their whole definitions.

    It also takes Kueue's ClusterQueue, Cohort, ResourceFlavor and LocalQueue manifests.

    \b
    klamm apply examples/queues.yaml
    """
    from klamm.cli.results import carry_out
    from klamm_schemas.commands import applying

    work = read_work(files, None)
    if work.jobs:
        raise BadInputError(f"{', '.join(files)}: holds jobs, which are for `klamm submit`")
    raise typer.Exit(carry_out(connect(), applying(work.definitions), as_json=as_json))


def _queue_rows(queue: dict[str, Any]) -> Rows:
    """One for each resource."""
    status = queue["status"]
    shares = [
        f"{s['share']:.0%} of {s['pool']} (fair {s['fair_share']:.0%})" for s in status["shares"]
    ]
    name = queue["name"] + " (held)" * (queue["stop_policy"] != "none")
    first = name, queue["cohort"], status["admitted_jobs"], status["waiting_jobs"]
    last = f"{queue['weight']:g}", ", ".join(shares) or None
    uses: list[tuple[object, ...]] = [
        (_on(r["resource"], r["flavor"]), r["nominal"], r["used"], r["borrowed"])
        for r in status["resources"]
    ]
    for position, use in enumerate(uses or [(None,) * 4]):
        yield ("",) * 4 + use + ("",) * 2 if position else first + use + last


def _cohort_rows(cohort: dict[str, Any]) -> Rows:
    from klamm.cli.render.text import pairs

    listed: list[Any] = [{"name": None, "quota": cohort["quota"]}, *cohort["flavors"]]
    quota = {_on(r, f["name"]): share["nominal"] for f in listed for r, share in f["quota"].items()}
    yield cohort["name"], cohort["parent"], pairs(quota)


def _flavor_rows(flavor: dict[str, Any]) -> Rows:
    from klamm.cli.render.text import pairs

    yield flavor["name"], flavor["pool"], pairs(flavor["node_labels"])


def _alias_rows(alias: dict[str, Any]) -> Rows:
    yield alias["name"], alias["queue"]


def _on(resource: str, flavor: str | None) -> str:
    return f"{resource} on {flavor}" if flavor else resource


def _add_kind(
    kind: str, plural: "Plural", header: str, rows: Callable[[dict[str, Any]], Rows]
) -> None:
    group = typer.Typer(no_args_is_help=True, help=f"List and delete {plural}.")
    app.add_typer(group, name=kind)

    @group.command("list", help=f"List the {plural}.\n\n\b\nklamm {kind} list --json")
    def list_(as_json: AsJson = False) -> None:
        from klamm.cli.render.text import print_json, table

        found = connect().definitions(plural)
        if as_json:
            print_json({plural: found})
        else:
            print(table(header.split(), [row for each in found for row in rows(each)]))

    @group.command(
        help=f"Delete {plural}, unless that would strand a charge.\n\n\b\nklamm {kind} delete old"
    )
    def delete(
        names: Annotated[list[str], typer.Argument(metavar="NAME...")], as_json: AsJson = False
    ) -> None:
        from klamm.cli.results import carry_out

        commands = [{"type": f"delete_{kind}", "name": name} for name in names]
        raise typer.Exit(carry_out(connect(), commands, as_json=as_json))


_QUEUE_HEADER = "NAME COHORT ADMITTED WAITING RESOURCE QUOTA USED BORROWED WEIGHT SHARE"
_add_kind("queue", "queues", _QUEUE_HEADER, _queue_rows)
_add_kind("cohort", "cohorts", "NAME PARENT QUOTA", _cohort_rows)
_add_kind("flavor", "flavors", "NAME POOL LABELS", _flavor_rows)
_add_kind("alias", "aliases", "NAME QUEUE", _alias_rows)
