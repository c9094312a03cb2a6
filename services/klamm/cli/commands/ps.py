"""`klamm ps` lists the local cluster's processes."""

import typer

from klamm.cli.options import (
    AsJson,
    Directory,
)

app = typer.Typer()


@app.command()
def ps(directory: Directory = None, as_json: AsJson = False) -> None:
    """Show the local cluster's addresses and processes.

    \b
    klamm ps --json | jq -r .kafka
    """
    from klamm.cli.render.text import print_json, table
    from klamm.local.cluster.control import describe
    from klamm.local.cluster.folder import Folder

    cluster = describe(Folder(directory))
    if as_json:
        print_json(cluster)
        return
    rows = [list(process.values()) for process in cluster.pop("processes")]
    for name, value in cluster.items():
        print(f"{name:<12}{value}")
    print()
    print(table(("NAME", "INSTANCE", "PID", "RESTARTS", "HEALTH"), rows))
