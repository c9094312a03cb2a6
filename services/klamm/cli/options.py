"""Arguments and options that several commands share, and what they stand for."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from klamm.runtime.errors import BadInputError

if TYPE_CHECKING:
    from klamm.client.files import Contents, Images
    from klamm.client.gateway import Gateway

Files = Annotated[
    list[str] | None,
    typer.Argument(metavar="FILE...", help="YAML or JSON; - is standard input."),
]
JobId = Annotated[str, typer.Argument(metavar="ID")]
JobIds = Annotated[list[str], typer.Argument(metavar="ID...")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, alone, on standard output.")]
Directory = Annotated[
    Path | None,
    typer.Option("--dir", help="The cluster's folder. Default: KLAMM_DIR, or one for this user."),
]


def read_work(
    files: list[str] | None, command_line: list[str] | None, images: "Images" = "keep"
) -> "Contents":
    """The jobs and queues of the files, or the one job that follows `--`."""
    from pydantic import ValidationError

    from klamm.client.files import Contents, read_files
    from klamm_schemas.forms import describe
    from klamm_schemas.job import Job
    from klamm_schemas.reading import made_up_id

    if bool(files) == bool(command_line):
        raise BadInputError("give either files, or a command after --")
    if command_line:
        try:
            return Contents([Job.model_validate({"id": made_up_id(), "command": command_line})])
        except ValidationError as error:
            raise BadInputError(describe(error)) from None
    contents = read_files(files or [], images=images)
    if contents.scenarios:
        raise BadInputError(f"{', '.join(files or [])}: a scenario is for `klamm simulate`")
    return contents


def connect() -> "Gateway":
    """To KLAMM_GATEWAY if it is set, and else to the local cluster."""
    from klamm.client.gateway import Gateway
    from klamm.local.cluster.folder import Folder
    from klamm.runtime.token import read_token

    if url := os.environ.get("KLAMM_GATEWAY"):
        token, file = os.environ.get("KLAMM_TOKEN", "").strip(), os.environ.get("KLAMM_TOKEN_FILE")
        if not (token := token or (read_token(Path(file)) if file else "")):
            raise BadInputError("KLAMM_GATEWAY is set, so KLAMM_TOKEN or KLAMM_TOKEN_FILE must be")
        return Gateway(url if "://" in url else f"http://{url}", token)
    folder = Folder(None)
    address = folder.running_roll().address("gateway-0")
    return Gateway(f"http://{address}", read_token(folder.token_file))
