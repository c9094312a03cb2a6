"""The commands of `klamm`, with their flags and arguments."""

import typer

from klamm.cli.app import app
from tests.release.names.listing import REQUIRES

KLAMM = typer.main.get_command(app)


def all_commands(command=KLAMM, path="klamm"):
    yield path, command
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from all_commands(subcommand, f"{path} {name}")


def commands():
    """`<1>` is the first argument. `--flag=` takes a value, and `...` may be repeated."""
    for path, command in all_commands():
        yield path, []
        position = 0
        for parameter in command.params:
            if parameter.param_type_name == "argument":
                position += 1
                names = [f"<{position}>"]
            elif parameter.is_flag:
                names = [*parameter.opts, *parameter.secondary_opts]
            else:
                names = [f"{flag}=" for flag in parameter.opts]
            yield path, names
            if parameter.multiple or parameter.nargs == -1:
                yield path, [f"{names[0]}..."]
            if parameter.required:
                yield path + REQUIRES, names[:1]
