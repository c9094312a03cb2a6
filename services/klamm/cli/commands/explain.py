"""`klamm explain` says why a job waits."""

import typer

from klamm.cli.options import (
    AsJson,
    JobId,
    connect,
)

app = typer.Typer()


@app.command()
def explain(job_id: JobId, as_json: AsJson = False) -> None:
    """Say in numbers why a job waits, when it may start, and who preempted it.

    \b
    klamm explain sweep-42
    """
    from klamm.cli.render.text import print_json
    from klamm.wording.explain import explanation_page

    explanation = connect().explain(job_id)
    if as_json:
        print_json(explanation)
    else:
        print(explanation_page(explanation))
