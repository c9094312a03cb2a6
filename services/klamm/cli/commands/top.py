"""`klamm top` shows who is using what now."""

import typer

from klamm.cli.options import AsJson, OfQueues, OfUsers, connect

app = typer.Typer()


@app.command()
def top(queues: OfQueues = None, users: OfUsers = None, as_json: AsJson = False) -> None:
    """Show what each running job uses now, beside what it asked for, the busiest first.

    The figures are sums over a job's running attempts, and a few seconds old. CPU is in cores.

    \b
    klamm top
    klamm top --user ada --json
    """
    from klamm.cli.render.text import print_json
    from klamm.cli.render.top import top_table

    jobs = connect().top(queue=queues, user=users)
    if as_json:
        print_json({"jobs": jobs})
    else:
        print(top_table(jobs))
