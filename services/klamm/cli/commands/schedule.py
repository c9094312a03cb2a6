"""`klamm schedule` lists and controls schedules."""

from typing import Annotated

import typer

from klamm.cli.options import AsJson, connect

app = typer.Typer()
group = typer.Typer(no_args_is_help=True, help="List and control schedules. `apply` makes them.")
app.add_typer(group, name="schedule")

_VERBS = {
    "delete": "Delete schedules. The jobs that they have started go on.",
    "pause": "Keep schedules from starting runs by themselves.",
    "resume": "Let schedules go on from now. The times that they have missed are not caught up.",
}
_Names = Annotated[list[str], typer.Argument(metavar="NAME...")]


@group.command("list")
def list_(as_json: AsJson = False) -> None:
    """List the schedules, each with its next time and the outcome of its last run.

    \b
    klamm schedule list
    """
    from klamm.cli.render.schedule import schedules_table
    from klamm.cli.render.text import print_json

    schedules = connect().schedules()
    if as_json:
        print_json({"schedules": schedules})
    else:
        print(schedules_table(schedules))


@group.command()
def spec(name: Annotated[str, typer.Argument(metavar="NAME")], as_json: AsJson = False) -> None:
    """Print a schedule as YAML that `apply` accepts.

    \b
    klamm schedule spec nightly > nightly.yaml
    """
    from klamm.cli.render.documents import print_yaml
    from klamm.cli.render.text import print_json

    schedule = connect().schedule_spec(name)
    if as_json:
        print_json(schedule)
    else:
        print_yaml([schedule])


@group.command()
def trigger(
    names: _Names,
    wait: Annotated[
        bool, typer.Option("--wait", help="Wait for the jobs; exit with 1 unless all succeed.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Start a run of each schedule now, as far as its `overlap` allows, even if it is paused.

    \b
    klamm schedule trigger nightly --wait
    """
    from klamm.cli.results import exit_code_of, send, send_and_print
    from klamm.cli.waiting import wait_for

    client, commands = connect(), [{"type": "trigger_schedule", "name": name} for name in names]
    if not wait:
        raise typer.Exit(send_and_print(client, commands, as_json=as_json))
    results = send(client, commands, quiet=as_json)
    code = wait_for(client, [job for result in results for job in result.job_ids], as_json=as_json)
    is_unanswered = any(result.type == "pending" for result in results)
    raise typer.Exit(max(code, exit_code_of(results), is_unanswered))


def _add_verb(verb: str, about: str) -> None:
    @group.command(verb, help=f"{about}\n\n\b\nklamm schedule {verb} nightly")
    def control(names: _Names, as_json: AsJson = False) -> None:
        from klamm.cli.results import send_and_print

        commands = [{"type": f"{verb}_schedule", "name": name} for name in names]
        raise typer.Exit(send_and_print(connect(), commands, as_json=as_json))


for _verb, _about in _VERBS.items():
    _add_verb(_verb, _about)
