"""The `klamm` command. Each command imports what it needs when it runs, so that all start fast."""

import os
import sys

from klamm.errors import BadInputError, KlammError
from klamm.service import collector


def main() -> None:
    collector.tune()
    collector.skip_collection_at_exit()
    # httpx loads a command line of its own, and Rich and Pygments with it, unless this fails.
    sys.modules["httpx._main"] = None  # type: ignore[assignment]
    try:
        _run(sys.argv[1:])
    except BadInputError as error:
        # It has one line for each thing that is wrong.
        for line in str(error).splitlines():
            print(f"error: {line}", file=sys.stderr)
        sys.exit(2)
    except KlammError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)


def _run(arguments: list[str]) -> None:
    if len(arguments) == 2 and arguments[0] == "serve" and arguments[1].isalpha():
        # A service that restarts is waited for, so it goes without the parser, and without Rich,
        # which structlog would load for tracebacks that no service prints.
        sys.modules["rich.console"] = None  # type: ignore[assignment]
        from klamm.cli.services import run_named

        run_named(arguments[1])
        return
    from klamm.cli.app import app

    command_line = None
    # The parser would drop the `--`, and with it the difference between files and a command.
    if arguments[:1] in (["run"], ["submit"]) and "--" in arguments:
        split = arguments.index("--")
        arguments, command_line = arguments[:split], arguments[split + 1 :]
    app(arguments, prog_name="klamm", obj=command_line)
