"""`klamm queue`, `cohort`, `flavor` and `alias` list and delete those definitions."""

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
    group = typer.Typer(no_args_is_help=True, help=f"List and delete {plural}.")
    app.add_typer(group, name=kind)

    examples = f"klamm {kind} list --json\nklamm {kind} list --yaml > {plural}.yaml"

    @group.command("list", help=f"List the {plural}.{about}\n\n\b\n{examples}")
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
        help=f"Delete {plural}, unless their quota is in use.\n\n\b\nklamm {kind} delete old"
    )
    def delete(
        names: Annotated[list[str], typer.Argument(metavar="NAME...")], as_json: AsJson = False
    ) -> None:
        from klamm.cli.results import send_and_print

        commands = [{"type": f"delete_{kind}", "name": name} for name in names]
        raise typer.Exit(send_and_print(connect(), commands, as_json=as_json))


_add_kind("queue", "queues", _ABOUT_QUEUES)
_add_kind("cohort", "cohorts")
_add_kind("flavor", "flavors")
_add_kind("alias", "aliases")
