"""Finds the relative paths that a command names, and tells its scripts from the rest.

It reads a shell line only as far as that is plain. What it misses is not sent, and the job then
fails with the shell's own message.
"""

# A word of a command may be anything. `Path` would drop its `./`, and raise if it is too long.
# ruff: noqa: PTH113, PTH118, PTH119

import os
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Literal, NamedTuple

_SHELLS = ("sh", "bash", "dash", "zsh", "ksh")
_INTERPRETERS = (
    *_SHELLS,
    "python",
    "pypy",
    "Rscript",
    "julia",
    "perl",
    "ruby",
    "node",
    "php",
    "lua",
)
_LAUNCHERS = (
    *("env", "exec", "time", "timeout", "nice", "nohup", "stdbuf", "taskset", "numactl"),
    *("uv", "poetry", "pixi", "conda", "mamba", "micromamba", "apptainer", "singularity"),
    *("mpirun", "mpiexec", "torchrun", "accelerate", "deepspeed", "R", "octave"),
    *("if", "then", "else", "do", "while", "until", "!", "{"),
)
_FETCHERS = ("git", "curl", "wget", "cp", "mv", "ln", "rsync", "scp", "tar", "unzip", "pushd")
"""After one of these, a path may name a file that the job got for itself."""
_SUFFIXES = (".sh", ".bash", ".py", ".R", ".r", ".jl", ".pl", ".rb", ".js", ".php", ".lua", ".m")
_MAY_NAME_A_SCRIPT = re.compile("|".join(("[./]", *_INTERPRETERS)))
_OPERATORS = "();&|\n"
_REDIRECTIONS = "<>"
_SPECIAL = frozenset(f"{_OPERATORS}{_REDIRECTIONS}#'\"\\")

Role = Literal["program", "script", "argument"]


class Mention(NamedTuple):
    path: str
    role: Role
    """A program is run by its `#!` line, and a script by an interpreter that the command names."""
    is_first: bool
    """Whether no other command runs before, which might make the file."""


def is_script_name(word: str) -> bool:
    return word.endswith(_SUFFIXES)


def mentions(command: str | Sequence[str]) -> list[Mention]:
    """A program or a script may be missing from the current folder. An argument is always there."""
    if not _MAY_NAME_A_SCRIPT.search(command if isinstance(command, str) else " ".join(command)):
        return []
    found: dict[str, Mention] = {}
    folder, is_first = "", True
    for words, outputs in _simple_commands(command):
        if words[0] == "cd" and is_first and len(words) == 2 and _is_relative(words[1]):
            folder = os.path.join(folder, words[1])
            continue
        for word, role in _roles(words, folder):
            path = os.path.join(folder, word)
            known = found.get(os.path.normpath(path))
            if word not in outputs and (known is None or known.role == "argument"):
                found[os.path.normpath(path)] = Mention(path, role, is_first)
        if words[0] in ("cd", *_FETCHERS):
            break
        is_first = False
    return list(found.values())


def _simple_commands(command: str | Sequence[str]) -> Iterator[tuple[list[str], set[str]]]:
    """Yields the words of each, with the paths that the line has written to by then."""
    outputs: set[str] = set()
    parts = _split(command, outputs) if isinstance(command, str) else [list(command)]
    for words in parts:
        program, *rest = words
        is_shell = os.path.basename(program) in _SHELLS and rest and rest[0].startswith("-")
        pairs = pairwise(rest if is_shell else ())
        if lines := [word for option, word in pairs if re.fullmatch("-[a-z]*c", option)]:
            yield from _simple_commands(lines[0])
        else:
            yield words, outputs


def _split(line: str, outputs: set[str]) -> Iterator[list[str]]:
    if _SPECIAL.isdisjoint(line):
        # The lexer is slow, and a file may hold thousands of plain commands.
        yield from filter(None, [line.split()])
        return
    line = re.sub(r"(?m)^[ \t]*#.*", "", line).replace("\\\n", " ")
    lexer = shlex.shlex(f"{line}\n", posix=True, punctuation_chars=_OPERATORS + _REDIRECTIONS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    words: list[str] = []
    redirection = ""
    # Unbalanced quotes are for the shell to report.
    with suppress(ValueError):
        for token in lexer:
            if token and not token.strip(_OPERATORS):
                if words:
                    yield words
                words, redirection = [], ""
            elif token and not token.strip(_OPERATORS + _REDIRECTIONS):
                redirection = token
            elif redirection.startswith("<<"):
                # The lines of a here-document are no commands.
                yield from filter(None, [words])
                return
            elif ">" in redirection:
                outputs.update((token, f"./{token}"))
                redirection = ""
            else:
                words.append(token)


def _roles(words: list[str], folder: str) -> Iterator[tuple[str, Role]]:
    def exists(word: str) -> bool:
        return _is_relative(word) and os.path.isfile(os.path.join(folder, word))

    script = _script_among(words, exists)
    if script and _is_relative(script[0]):
        yield script
    for before, word in pairwise(words):
        option, _, value = word.partition("=") if word.startswith("-") else ("", "", word)
        if exists(value) and not _is_output_option(option or before):
            yield value, "argument"


def _script_among(words: list[str], exists: Callable[[str], bool]) -> tuple[str, Role] | None:
    is_launched = False
    for position, (before, word) in enumerate(pairwise(["", *words])):
        if word.startswith("-") or "=" in word or _is_output_option(before):
            continue
        is_here = "/" in word and _is_relative(word)
        name = "" if is_here else os.path.basename(word).rstrip("0123456789.")
        if name in _INTERPRETERS:
            script = _operand(name, words[position + 1 :], exists)
            return (script, "script") if script else None
        if name in _LAUNCHERS:
            is_launched = True
        elif not is_launched:
            return (word, "program") if is_here or (is_script_name(word) and exists(word)) else None
        elif is_script_name(word) or (word.startswith("./") and not before.startswith("-")):
            return word, "program" if is_here and not word.endswith(".py") else "script"
    return None


def _operand(interpreter: str, arguments: list[str], exists: Callable[[str], bool]) -> str | None:
    """Returns the script among an interpreter's arguments."""
    is_shell = interpreter in _SHELLS
    for before, word in pairwise(["", *arguments]):
        if word in ("-", "-c") or (word == "-e" and not is_shell):
            return None
        if word.startswith("-"):
            continue
        if before == "-m" and not is_shell:
            if exists(module := f"{word.replace('.', '/')}.py"):
                return module
            # An installed module, such as cProfile, may run a script in turn.
            after = pairwise(arguments[arguments.index("-m") + 1 :])
            return next(
                (w for b, w in after if w.endswith(".py") and not _is_output_option(b)), None
            )
        # A word after an option may be its value, as in `python -W ignore`.
        if exists(word) or is_script_name(word) or not before.startswith("-"):
            return word
    return None


def _is_output_option(word: str) -> bool:
    return word == "-o" or (word.startswith(("--out", "--log", "--save")) and "=" not in word)


def _is_relative(word: str) -> bool:
    """And the same on a node, where a shell may expand it."""
    return bool(word) and word[0] not in "/~" and set(word).isdisjoint("$`*?\n")
