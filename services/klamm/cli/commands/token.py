"""`klamm token` creates, lists and deletes the gateway's named tokens."""

import os
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from klamm.cli.completion import queue_names
from klamm.cli.options import AsJson
from klamm.errors import BadInputError, NotFoundError

app = typer.Typer()
token_app = typer.Typer(
    no_args_is_help=True, help="Give out tokens with roles, and take them back."
)
app.add_typer(token_app, name="token")

Name = Annotated[str, typer.Argument(metavar="NAME")]
Keyring = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Default: KLAMM_KEYRING_FILE, or the local cluster's."),
]


class Role(StrEnum):
    read = "read"
    submit = "submit"
    admin = "admin"


@token_app.command()
def create(
    name: Name,
    role: Annotated[Role, typer.Option(help="Each can do all that the one before it can.")],
    queues: Annotated[
        list[str] | None,
        typer.Option(
            "--queue",
            help="One to submit to, or a private one to read. May be repeated.",
            autocompletion=queue_names,
        ),
    ] = None,
    user: Annotated[
        str | None,
        typer.Option(help="For submit: its jobs get this user, and it controls no others."),
    ] = None,
    rate_limit: Annotated[float | None, typer.Option(help="Requests a second.")] = None,
    keyring: Keyring = None,
    as_json: AsJson = False,
) -> None:
    """Make a token and print it, this once. A gateway that reads the keyring takes it at once.

    \b
    klamm token create vision --role submit --queue research
    klamm token create ada --role submit --queue research --user ada
    """
    import secrets

    from klamm.auth.keyring import Token, editing, hash_of
    from klamm.cli.render.text import print_json
    from klamm.client.discovery import NAMED_TOKEN_PREFIX
    from klamm_schemas.forms import describe

    secret = NAMED_TOKEN_PREFIX + secrets.token_urlsafe(32)
    fields = {
        "name": name,
        "role": role.value,
        "queues": queues,
        "user": user,
        "rate_limit": rate_limit,
    }
    try:
        token = Token.model_validate(fields | {"sha256": hash_of(secret.encode())})
    except ValueError as error:
        raise BadInputError(describe(error)) from None
    with editing(_path(keyring)) as tokens:
        if any(other.name == name for other in tokens):
            raise BadInputError(f"there is a token {name}; delete it first, or choose another name")
        tokens.append(token)
    if as_json:
        print_json({"name": name, "token": secret})
    else:
        print(secret)


@token_app.command("list")
def list_(keyring: Keyring = None, as_json: AsJson = False) -> None:
    """List the tokens' names and roles.

    \b
    klamm token list
    """
    from klamm.auth.keyring import read_keyring
    from klamm.cli.render.text import print_json, table

    tokens = read_keyring(_path(keyring))
    if as_json:
        print_json({"tokens": [token.model_dump(exclude={"sha256"}) for token in tokens]})
        return
    rows = [(t.name, t.role, ",".join(t.queues) or None, t.rate_limit, t.user) for t in tokens]
    print(table(("NAME", "ROLE", "QUEUES", "RATE-LIMIT", "USER"), rows))


@token_app.command()
def delete(name: Name, keyring: Keyring = None) -> None:
    """Take a token back.

    \b
    klamm token delete vision
    """
    from klamm.auth.keyring import editing
    from klamm_schemas.forms import printable

    with editing(_path(keyring)) as tokens:
        if all(token.name != name for token in tokens):
            raise NotFoundError(f"there is no token {printable(name)}")
        tokens[:] = [token for token in tokens if token.name != name]
    print(f"token {name} deleted")


def _path(given: Path | None) -> Path:
    from klamm.local.cluster.folder import Folder

    if path := given or os.environ.get("KLAMM_KEYRING_FILE"):
        return Path(path)
    if os.environ.get("KLAMM_GATEWAY"):
        raise BadInputError(
            "tokens are kept in a file of the gateway's; run this where that is, with --keyring"
        )
    folder = Folder(None)
    folder.create()
    return folder.keyring_file
