"""Starts the first process of an attempt, or says why that cannot be done."""

import errno
import os
import shutil
import signal
import subprocess
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from klamm.executor.drivers.process.keeper import orphans
from klamm.executor.drivers.process.keeper.cgroups import AttemptCgroups
from klamm.executor.drivers.process.keeper.files import write_files
from klamm.executor.drivers.process.keeper.request import LaunchRequest
from klamm.model.node_faults import NO_SCRATCH_SPACE

_FAULTS_OF_THE_NODE = (
    errno.EAGAIN,
    errno.EDQUOT,
    errno.EMFILE,
    errno.ENFILE,
    errno.ENOMEM,
    errno.ENOSPC,
)
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)


class CannotStartError(Exception):
    """Without an exit code the node is at fault, and the lease is returned."""

    def __init__(self, message: str, exit_code: int | None) -> None:
        super().__init__(message)
        self.exit_code = exit_code


def make_scratch(scratch: Path, request: LaunchRequest) -> None:
    owner = (request.user[0], request.user[1]) if request.user else None
    try:
        scratch.mkdir(mode=0o700, parents=True, exist_ok=not request.files)
        write_files(scratch, request.directory, request.files, owner)
        if owner:
            scratch.parent.chmod(0o711)
            os.chown(scratch, *owner)
    except ValueError as error:
        raise CannotStartError(str(error), 126) from None
    except OSError as error:
        if error.errno == errno.ENAMETOOLONG:
            raise CannotStartError(f"cannot write its files: {error.strerror}", 126) from None
        raise CannotStartError(f"{NO_SCRATCH_SPACE}: {error.strerror}", None) from None


def spawn(
    mark: int,
    request: LaunchRequest,
    scratch: str | None,
    cgroups: AttemptCgroups,
    pipes: dict[int, str],
) -> int:
    """Returns the pid. Adds the descriptors of its output to `pipes`, also if it fails."""
    environment, directory = request.environment, request.directory
    if scratch:
        environment = {"HOME": scratch, **environment}
        directory = scratch if directory == "." else str(Path(scratch, directory))
    # Only if need be: with it the keeper is forked, which is slower.
    confine = partial(_confine, request, cgroups) if request.groups or request.user else None
    ends: list[int] = []
    try:
        for stream in ("stdout", "stderr"):
            ours, theirs = os.pipe()
            os.set_blocking(ours, False)
            pipes[ours] = stream
            ends.append(theirs)
        cgroups.prepare()
        with orphans.marking(mark):
            is_plain = directory == scratch and not confine
            if is_plain and (pid := _spawn_plain(request.arguments, environment, directory, ends)):
                return pid
            process = subprocess.Popen(
                request.arguments,
                stdin=_null_device(),
                stdout=ends[0],
                stderr=ends[1],
                cwd=directory,
                env=environment,
                start_new_session=True,
                preexec_fn=confine,
            )
        # The keeper reaps its children itself, and `subprocess` must not try to.
        process.returncode = 0
        return process.pid
    except OSError as error:
        raise _start_error(error, request, directory) from None
    except subprocess.SubprocessError:
        raise CannotStartError("its node could not apply its limits or its user", None) from None
    finally:
        cgroups.close_join_files()
        for end in ends:
            os.close(end)


def _spawn_plain(
    arguments: list[str], environment: dict[str, str], scratch: str, ends: list[int]
) -> int | None:
    """It is quicker than `subprocess`, which is left to deal with whatever this cannot start."""
    program = find_program(arguments[0], environment.get("PATH", ""))
    if program is None:
        return None
    streams, home = enumerate((_null_device(), *ends)), _home()
    try:
        os.chdir(scratch)
        return os.posix_spawn(
            program,
            arguments,
            environment,
            file_actions=[(os.POSIX_SPAWN_DUP2, ours, theirs) for theirs, ours in streams],
            setsid=True,
            setsigdef=_IGNORED_BY_PYTHON,
        )
    except (OSError, ValueError, NotImplementedError):
        # The last is from a Python that was built for a C library with no `setsid` here.
        return None
    finally:
        # The process may be running, so this must not pass for a failure to start it.
        with suppress(OSError):
            os.fchdir(home)


@cache
def find_program(program: str, path: str) -> str | None:
    """Spares a search for each of the attempts that start together. Clear the cache after those."""
    if "/" in program:
        return program
    # Otherwise the result depends on the attempt's own folder.
    is_same_for_all = all(each.startswith("/") for each in path.split(":"))
    return shutil.which(program, path=path) if is_same_for_all else None


@cache
def _null_device() -> int:
    return os.open(os.devnull, os.O_RDWR)


@cache
def _home() -> int:
    return os.open(".", os.O_PATH)


def _confine(request: LaunchRequest, cgroups: AttemptCgroups) -> None:
    """Runs in the new process."""
    cgroups.enter()
    if request.user:
        (uid, gid, groups), here = request.user, Path.cwd()
        os.setgroups(groups)
        os.setgid(gid)
        os.setuid(uid)
        try:
            # It was entered with the keeper's rights.
            os.chdir(here)
        except OSError as error:
            os.write(2, os.fsencode(f"cannot enter {here}: {error.strerror}\n"))
            os._exit(126)


def _start_error(error: OSError, request: LaunchRequest, directory: str) -> CannotStartError:
    """Uses the exit codes of a shell: 127 for a missing program, and 126 for the rest."""
    program = request.arguments[0]
    if error.errno in _FAULTS_OF_THE_NODE or error.filename not in (program, directory):
        return CannotStartError(f"its node could not start it: {error.strerror}", None)
    if error.filename == directory:
        return CannotStartError(f"cannot enter {request.directory}: {error.strerror}", 126)
    script = request.files.get(os.path.normpath(program)) if "/" in program else None
    if error.errno == errno.ENOENT and script is not None:
        first_line = script.partition("\n")[0]
        return CannotStartError(f"cannot start {program}: {first_line!r} names no program", 127)
    if error.errno == errno.ENOENT:
        return CannotStartError(f"cannot start {program}: no such program", 127)
    if script is not None and not script.startswith("#!"):
        return CannotStartError(f"cannot start {program}: it has no #! line", 126)
    return CannotStartError(f"cannot start {program}: {error.strerror}", 126)
