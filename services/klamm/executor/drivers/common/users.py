"""The user that jobs run as, if that is not the executor's."""

import os
import pwd
import subprocess
from pathlib import Path
from typing import NamedTuple

from klamm.errors import BadInputError


class User(NamedTuple):
    name: str
    uid: int
    gid: int
    groups: list[int]


def find_user(text: str) -> User:
    """Takes a name, a number or `uid:gid`. Numbers need no entry in the host's files."""
    uid, _, gid = text.partition(":")
    if uid.isdecimal() and gid.isdecimal():
        return User(uid, int(uid), int(gid), [])
    try:
        entry = pwd.getpwuid(int(text)) if text.isdecimal() else pwd.getpwnam(text)
    except (KeyError, OverflowError):
        advice = "give a name, or uid:gid"
        raise BadInputError(f"KLAMM_JOB_USER: there is no user {text!r}; {advice}") from None
    groups = os.getgrouplist(entry.pw_name, entry.pw_gid)
    return User(entry.pw_name, entry.pw_uid, entry.pw_gid, groups)


def grant_access(user: User, home: Path) -> None:
    """Lets the user reach its scratch folders under `home`, without being able to list `home`."""
    home.chmod(0o711)
    try:
        check = subprocess.run(
            ["sh", "-c", 'cd "$0"', home.absolute()],
            user=user.uid,
            group=user.gid,
            extra_groups=user.groups,
            env={},
            stderr=subprocess.DEVNULL,
        )
    except (OSError, OverflowError, ValueError) as error:
        cause = f"cannot run processes as {user.name}, which needs root: {error}"
        raise BadInputError(f"KLAMM_JOB_USER: {cause}") from None
    if check.returncode:
        raise BadInputError(
            f"KLAMM_JOB_USER: {user.name} cannot reach {home}; "
            "set KLAMM_EXECUTOR_DIR to a place such as /var/lib/klamm"
        )
