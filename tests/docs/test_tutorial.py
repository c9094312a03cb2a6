"""Follows the tutorial against a real `klamm up`, and compares what it prints with the page.

The first block installs Klamm, and is left out: tests/install covers `pip install`.
"""

import re

from tests.support.examples import DOCS
from tests.support.waiting import wait_until

READS_THE_VIEW = re.compile(r"klamm (queue list|status|logs|top|results)\b.*\n")
"""The view is a moment behind, which a reader is too slow to notice. These are asked again."""


def steps():
    """Each block of commands, with the output that the page shows after it."""
    page = (DOCS / "tutorial.md").read_text()
    return re.findall(r"```sh\n(.*?)```\n(?:\n```text\n(.*?)```)?", page, re.DOTALL)


def matches(shown, printed):
    """A line of `...` stands for any lines, and `...` within a line for any text there."""
    pattern = ""
    for line in shown.splitlines():
        if line == "...":
            pattern += r"(?:.*\n)*"
        else:
            pattern += ".*".join(map(re.escape, line.split("..."))) + r" *\n"
    return re.fullmatch(pattern, printed) is not None


def follow(shell, commands, shown):
    def prints_what_is_shown():
        printed = shell.run(commands)
        print(commands, printed, sep="")
        return matches(shown, printed)

    if READS_THE_VIEW.fullmatch(commands):
        wait_until(prints_what_is_shown, f"{commands}to print:\n{shown}", timeout_s=30)
    else:
        assert prints_what_is_shown(), f"{commands}did not print:\n{shown}"


def test_each_step_prints_what_the_page_shows(shell):
    (install, _), *rest = steps()
    assert "pip install ." in install
    assert "klamm down" in rest[-1][0]
    for commands, shown in rest:
        follow(shell, commands, shown)
