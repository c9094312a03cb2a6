"""`klamm queue`, `klamm cohort` and their like list and delete those definitions."""

from typing import TYPE_CHECKING, Annotated

import typer

from klamm.cli.options import (
    AsJson,
    connect,
)
from klamm.errors import BadInputError

if TYPE_CHECKING:
    from klamm.client.queries import Plural

app = typer.Typer()

_AsYaml = Annotated[bool, typer.Option("--yaml", help="Print YAML that `apply` accepts.")]

_ABOUT_QUEUES = """

A job is RUNNING if an attempt of it runs, and WAITING if it is queued for quota or for nodes. USED
is the quota that ADMITTED jobs hold, whether they run or wait for nodes."""


def _add_kind(kind: str, plural: "Plural", about: str = "") -> None:
    name, words = kind.replace("_", "-"), plural.replace("_", " ")
    group = typer.Typer(no_args_is_help=True, help=f"List and delete {words}.")
    app.add_typer(group, name=name)

    examples = f"klamm {name} list --json\nklamm {name} list --yaml > {plural}.yaml"

    @group.command("list", help=f"List the {words}.{about}\n\n\b\n{examples}")
    def list_(as_yaml: _AsYaml = False, as_json: AsJson = False) -> None:
        from klamm.cli.render.definitions import TABLES, queues_note
        from klamm.cli.render.text import print_json, print_note

        if as_yaml and as_json:
            raise BadInputError("give either --yaml or --json")
        found = connect().definitions(plural)
        if as_yaml:
            from klamm.cli.render.documents import as_applied, print_yaml

            print_yaml(map(as_applied, found))
        elif as_json:
            print_json({plural: found})
        else:
            print(TABLES[kind](found))
            if kind == "queue" and (note := queues_note(found)):
                print_note(note)

    @group.command(
        help=f"Delete {words}, unless their quota is in use.\n\n\b\nklamm {name} delete old"
    )
    def delete(
        names: Annotated[list[str], typer.Argument(metavar="NAME...")], as_json: AsJson = False
    ) -> None:
        from klamm.cli.results import send_and_print

        commands = [{"type": f"delete_{kind}", "name": each} for each in names]
        raise typer.Exit(send_and_print(connect(), commands, as_json=as_json))


_add_kind("queue", "queues", _ABOUT_QUEUES)
_add_kind("cohort", "cohorts")
_add_kind("flavor", "flavors")
_add_kind("alias", "aliases")
_add_kind("priority_class", "priority_classes")
_add_kind("topology", "topologies")
