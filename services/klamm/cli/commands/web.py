"""`klamm web` prints a link to the web page."""

import typer

from klamm.cli.options import (
    AsJson,
)

app = typer.Typer()


@app.command()
def web(as_json: AsJson = False) -> None:
    """Print a link to the web page. It holds your token, so do not pass it on.

    \b
    xdg-open "$(klamm web)"
    """
    from urllib.parse import quote

    from klamm.cli.render.text import print_json
    from klamm.client.discovery import locate

    location = locate()
    # A browser sends no server what follows the #.
    link = f"{location.url.rstrip('/')}/#token={quote(location.token, safe='')}"
    if as_json:
        print_json({"url": link})
    else:
        print(link)
