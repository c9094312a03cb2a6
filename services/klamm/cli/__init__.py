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
    from klamm.cli.app import app

    arguments, command_line = sys.argv[1:], None
    # The parser would drop the `--`, and with it the difference between files and a command.
    if arguments[:1] in (["run"], ["submit"]) and "--" in arguments:
        split = arguments.index("--")
        arguments, command_line = arguments[:split], arguments[split + 1 :]
    try:
        app(arguments, prog_name="klamm", obj=command_line)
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
