"""Puts a job's files in a container that has not started yet. These calls block."""

import io
import tarfile
import time
from contextlib import suppress
from pathlib import PurePosixPath
from typing import NamedTuple

from klamm.executor.drivers.common.containers import FOLDER_FOR_FILES
from klamm.executor.drivers.docker.engine import Engine, MissingError
from klamm_schemas.job_files import leads_outside

_MOST_ACCOUNT_BYTES = 4 * 1024 * 1024


class Directory(NamedTuple):
    path: PurePosixPath
    is_the_jobs: bool
    """Otherwise it stays as the image has it."""


def directory_for_files(engine: Engine, image: str, working_dir: str) -> Directory:
    of_image, given = PurePosixPath(engine.folder_of(image)), PurePosixPath(working_dir)
    # In the root, a file such as `lib/data.py` would replace what every program needs.
    path = (of_image if of_image.name else PurePosixPath(FOLDER_FOR_FILES)) / given
    return Directory(path, is_the_jobs=path != of_image and not leads_outside(working_dir))


def put_files(engine: Engine, container: str, directory: Directory, files: dict[str, str]) -> None:
    uid, gid = _owner(engine, container, engine.inspect(container)["Config"]["User"])
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:

        def add(path: PurePosixPath, text: str | None) -> None:
            entry, data = tarfile.TarInfo(str(path).lstrip("/")), (text or "").encode()
            entry.type = tarfile.DIRTYPE if text is None else tarfile.REGTYPE
            entry.mode = 0o755 if text is None or text.startswith("#!") else 0o644
            entry.uid, entry.gid, entry.size, entry.mtime = uid, gid, len(data), int(time.time())
            tar.addfile(entry, io.BytesIO(data))

        # The engine has made it root's.
        if directory.is_the_jobs:
            add(directory.path, None)
        # Each folder has an entry, which replaces a link of the image instead of following it.
        for folder in sorted({f for name in files for f in PurePosixPath(name).parents[:-1]}):
            add(directory.path / folder, None)
        for name, text in files.items():
            add(directory.path / name, text)
    engine.put_archive(container, archive.getvalue())


def _owner(engine: Engine, container: str, user_and_group: str) -> tuple[int, int]:
    """Reads `user:group` as Docker does. Either may be a name in the image."""
    user, _, group = user_and_group.partition(":")
    uid, gid = int(user) if user.isdecimal() else 0, int(group) if group.isdecimal() else 0
    if not user or (user.isdecimal() and group.isdecimal()):
        return uid, gid
    for name, _, number, primary, *_ in _accounts(engine, container, "/etc/passwd"):
        if user in (name, number) and number.isdecimal() and primary.isdecimal():
            uid, gid = int(number), gid if group else int(primary)
            break
    if group and not group.isdecimal():
        for name, _, number, *_ in _accounts(engine, container, "/etc/group"):
            if name == group and number.isdecimal():
                return uid, int(number)
    return uid, gid


def _accounts(engine: Engine, container: str, path: str) -> list[list[str]]:
    with suppress(MissingError):
        text = engine.read_end(container, path, _MOST_ACCOUNT_BYTES).decode(errors="replace")
        return [line.split(":") for line in text.splitlines() if line.count(":") >= 3]
    return []
