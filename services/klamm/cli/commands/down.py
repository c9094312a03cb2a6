"""`klamm down` stops the local cluster."""

import typer

from klamm.cli.options import (
    Directory,
)

app = typer.Typer()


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
