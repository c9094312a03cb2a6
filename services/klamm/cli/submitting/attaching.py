"""Puts files into jobs: those of `--file`, and the scripts that a command names."""

# A word of a command may be anything. `Path` would drop its `./`, and raise if it is too long.
# ruff: noqa: PTH100, PTH110, PTH112, PTH113, PTH117, PTH118, PTH119, PTH120, PTH121

import os
import re
import shlex
import shutil
from collections.abc import Callable

from pydantic import ValidationError

from klamm.errors import BadInputError
from klamm.files.attachments import (
    UnsendableError,
    files_in,
    is_inside,
    may_be_secret,
    read_attachment,
)
from klamm.files.jobs import command_bytes
from klamm.files.scripts import Mention, mentions
from klamm_schemas.forms import printable, problems
from klamm_schemas.job import Job
from klamm_schemas.job_files import leads_outside

_SHARED_FOLDER = "if the nodes share this folder, run the job in it with --working-dir ."
_IMPORT = r"(?m)^[ \t]*(?:from +(\w+)|import +([\w., ]+))"


class Attacher:
    def __init__(
        self, paths: list[str], note: Callable[[str], None], *, is_local: bool, may_refuse: bool
    ) -> None:
        """`is_local` is for `klamm run`. Without `may_refuse`, a script that cannot be sent costs
        only a warning, so that a file of jobs that was accepted once is always accepted."""
        self._note = note
        self._is_local = is_local
        self._may_refuse = may_refuse
        self._files: dict[str, str] = {}
        self._sources: dict[str, str] = {}
        self._mentions: dict[str | tuple[str, ...], list[Mention]] = {}
        try:
            for path in paths:
                self._add(path)
        except UnsendableError as error:
            raise BadInputError(f"--file: {printable(str(error))}; {_SHARED_FOLDER}") from None

    def with_files(self, job: Job) -> Job:
        if not self._files:
            return job
        if not job.image and leads_outside(job.working_dir or ""):
            raise BadInputError(
                "--file: would overwrite the files in the job's working directory, which its "
                "attempts share; put the files there yourself, or leave out the working directory"
            )
        try:
            # Also under `klamm run`, so that what runs here can be submitted.
            filled = _with(job, self._files)
        except UnsendableError as error:
            raise BadInputError(f"--file: {error}") from None
        if self._is_local and not (job.files or job.image or job.working_dir):
            if all(map(self._is_in_place, self._files)):
                return job
            self._note("the job gets its files in a scratch folder, which is removed afterwards")
        return filled

    def with_scripts(self, job: Job) -> Job:
        if job.command is None or job.working_dir or (job.image and not self._may_refuse):
            return job
        command = job.command if isinstance(job.command, str) else tuple(job.command)
        if command not in self._mentions:
            self._mentions[command] = mentions(command)
        named = self._mentions[command]
        if self._is_local and not job.files and not job.image:
            for mention in named:
                self._check_in_place(mention)
            return job
        for mention in named:
            try:
                job = self._with_script(job, mention)
            except UnsendableError as error:
                # An image may have its own, and an earlier command may make it anew.
                if self._may_refuse and mention.is_first and not job.image:
                    raise BadInputError(printable(str(error))) from None
                self._note(f"warning: {error}")
        for mention in named:
            self._warn_of_needs(job, os.path.normpath(mention.path), mention.role == "argument")
        return job

    def _add(self, path: str) -> None:
        if not os.path.exists(path):
            raise BadInputError(f"--file: there is no file {printable(path)!r}")
        name = _name_of(path)
        if not os.path.isdir(path):
            self._put(name, path)
            return
        members, left_out = files_in(path)
        if left_out:
            self._note(f"--file leaves out {_some(left_out)}; name a file itself to send it")
        if not members:
            raise BadInputError(f"--file: {printable(path)} holds no file to send")
        for member in members:
            self._put(os.path.normpath(os.path.join(name, os.path.relpath(member, path))), member)

    def _put(self, name: str, path: str) -> None:
        if not os.path.samefile(first := self._sources.setdefault(name, path), path):
            raise BadInputError(printable(f"--file: {first} and {path} would both be {name}"))
        self._files[name] = read_attachment(path)

    def _is_in_place(self, name: str) -> bool:
        """Whether the user's folder has the file just as a scratch folder would."""
        if not os.path.exists(name) or not os.path.samefile(name, self._sources[name]):
            return False
        return os.access(name, os.X_OK) or not self._files[name].startswith("#!")

    def _check_in_place(self, mention: Mention) -> None:
        path = mention.path
        if mention.role != "program" or not os.path.isfile(path):
            return
        if "/" not in path and not shutil.which(path):
            self._note(f"warning: {_not_on_path(path)}")
        elif "/" in path and not os.access(path, os.X_OK):
            self._note(f"warning: {path} is not executable; run chmod +x {shlex.quote(path)}")

    def _with_script(self, job: Job, mention: Mention) -> Job:
        path, name = mention.path, os.path.normpath(mention.path)
        is_program = mention.role == "program"
        if mention.role == "argument" or (is_program and "/" not in path and shutil.which(path)):
            return job
        if name not in job.files and not os.path.isfile(path):
            if mention.is_first and not job.image:
                self._note(f"warning: {path} is not here, and the job starts in an empty folder")
            return job
        text = job.files[name] if name in job.files else _read_script(path)
        if is_program:
            _check_program(path, text)
        if name in job.files:
            return job
        job = _with(job, {name: text})
        self._note(f"sending {name} with the job")
        if re.search(r"(?m)^#SBATCH\s", text):
            self._note(
                f"warning: {name} has #SBATCH lines, which Klamm ignores; give flags instead"
            )
        return job

    def _warn_of_needs(self, job: Job, name: str, is_argument: bool) -> None:
        """Of the files that the job seems to read. To send them is the user's decision."""
        needed = [name] if is_argument else []
        if not is_argument and name.endswith(".py"):
            for module in _imported(job.files.get(name, "")):
                path = os.path.join(os.path.dirname(name), module)
                if os.path.isfile(f"{path}/__init__.py"):
                    needed.append(path)
                elif os.path.isfile(f"{path}.py"):
                    needed.append(f"{path}.py")
        for path in needed:
            if path not in job.files and f"{path}/__init__.py" not in job.files:
                fix = "--working-dir ." if leads_outside(path) else f"--file {shlex.quote(path)}"
                self._note(f"warning: {path} is not sent; if the job reads it, add {fix}")


def _imported(source: str) -> list[str]:
    """The top-level modules, by a plain search, since the job may be in another Python's syntax."""
    lists = (package or modules for package, modules in re.findall(_IMPORT, source))
    return [name for listed in lists for name in re.findall(r"(?:^|,) *(\w+)", listed)]


def _name_of(path: str) -> str:
    """A file keeps its path from the current folder. One from elsewhere goes by its last part."""
    name = os.path.relpath(path)
    if not leads_outside(name):
        return name
    if os.path.isabs(path):
        return os.path.basename(os.path.abspath(path))
    raise BadInputError(
        printable(
            f"--file: {path} leads outside the working directory; give its absolute path, "
            f"and the job finds it as {os.path.basename(os.path.abspath(path))}"
        )
    )


def _read_script(path: str) -> str:
    if leads_outside(path) or not is_inside(path):
        raise UnsendableError(
            f"{path} leads outside this folder, so it is not sent; copy it here, or, "
            f"{_SHARED_FOLDER}"
        )
    if may_be_secret(path):
        raise UnsendableError(
            f"{path} may hold secrets; to send it, add --file {shlex.quote(path)}"
        )
    try:
        return read_attachment(path)
    except UnsendableError as error:
        raise UnsendableError(f"{error}, so it cannot be sent; {_SHARED_FOLDER}") from None


def _check_program(path: str, text: str) -> None:
    if "/" not in path:
        raise UnsendableError(_not_on_path(path))
    if not text.startswith("#!"):
        interpreter = "python3" if path.endswith(".py") else "sh"
        raise UnsendableError(
            f"{path} does not start with #!, so a node could not run it; make its first line "
            f"#!/usr/bin/env {interpreter}, or write: {interpreter} {shlex.quote(path)}"
        )
    if text.partition("\n")[0].endswith("\r"):
        raise UnsendableError(
            f"{path} has Windows line endings, which break its #! line; "
            f"convert it with dos2unix {shlex.quote(path)}"
        )


def _not_on_path(name: str) -> str:
    return f"{name} is in this folder, but a bare name is looked for in PATH; write ./{name}"


def _with(job: Job, files: dict[str, str]) -> Job:
    try:
        job = Job.model_validate(job.as_data() | {"files": job.files | files})
    except ValidationError as error:
        cause = problems(error)[0].cause.replace("set working_dir to it", "pass --working-dir")
        raise UnsendableError(f"cannot send {_some(list(files))}: {cause}") from None
    if (size := command_bytes(job)) > job.size_limit:
        raise UnsendableError(
            f"with {_some(list(files))} the job takes {size} bytes, and the limit is "
            f"{job.size_limit}; {_SHARED_FOLDER}"
        )
    return job


def _some(paths: list[str]) -> str:
    first = printable(", ".join(paths[:3]))
    return f"{first} and {len(paths) - 3} more" if paths[3:] else first
