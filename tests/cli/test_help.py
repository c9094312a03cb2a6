"""What every command offers: examples, JSON and completion."""

import pytest
from typer.main import get_command

from klamm.cli.app import app
from tests.support.command import klamm

NOT_READS = {"up", "down", "serve", "token delete"}


def leaves(command, words=()):
    for name, child in getattr(command, "commands", {}).items():
        yield from leaves(child, (*words, name))
    if not hasattr(command, "commands"):
        yield " ".join(words), command


COMMANDS = dict(leaves(get_command(app)))


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_has_an_example_that_uses_its_own_options(name):
    command = COMMANDS[name]
    options = {option for parameter in command.params for option in parameter.opts}
    examples = [line for line in command.help.splitlines() if f"klamm {name}" in line]
    assert examples
    for example in examples:
        words = example.partition(f"klamm {name}")[2].partition(" -- ")[0].partition("|")[0].split()
        assert {word for word in words if word.startswith("--")} <= options
    assert "--json" in options or name in NOT_READS


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("klamm de", ["delete", "dead-letters"]),
        ("klamm serve a", ["admission", "accounting"]),
        ("klamm status x", []),
    ],
)
def test_a_shell_gets_completions_even_with_no_cluster(tmp_path, line, offered):
    shell = {"COMP_WORDS": line, "COMP_CWORD": line.count(" "), "_KLAMM_COMPLETE": "complete_bash"}
    assert klamm(env=shell | {"KLAMM_DIR": tmp_path}).stdout.split() == offered
