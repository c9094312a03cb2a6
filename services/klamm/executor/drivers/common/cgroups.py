"""Finds where this executor may create control groups, and works out an attempt's limits."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from klamm_schemas.private.leases import AttemptId
from klamm_schemas.private.spec import Amounts

LEAST_MEMORY = 6 * 2**20
"""With less memory than this no program could start, and nothing would say why."""

_CONTROLLERS = ("cpu", "memory")
_LEAF = "executor"
_PERIOD_US = 100_000
_LEAST_QUOTA_US = 1000

Groups = dict[str, dict[str, str]]
"""Maps the path of each group to create and join to the contents of its files."""


@dataclass(frozen=True)
class ControlGroups:
    bases: dict[str, Path]
    """The folder in which to create groups, for each controller that can be used."""
    prefix: str

    @classmethod
    def find(cls, owner: str, root: Path = Path("/")) -> "ControlGroups":
        bases: dict[str, Path] = {}
        for controllers, own in own_groups(root):
            with suppress(OSError):
                bases = _usable(controllers, own) | bases
        found = cls(bases, f"klamm-{owner}-")
        found._remove_leftovers()
        return found

    @property
    def missing(self) -> list[str]:
        return [name for name in _CONTROLLERS if name not in self.bases]

    def groups_for(self, attempt: AttemptId, limits_milli: Amounts) -> Groups:
        groups: Groups = {}
        for name, milli in limits_milli:
            if base := self.bases.get(name):
                is_unified = (base / "cgroup.controllers").exists()
                path = base / (self.prefix + str(attempt).replace("/", "-"))
                groups.setdefault(str(path), {}).update(_files(name, milli, is_unified))
        return groups

    def _remove_leftovers(self) -> None:
        for base in set(self.bases.values()):
            for group in base.glob(f"{self.prefix}*"):
                # The kernel keeps those that hold a process.
                with suppress(OSError):
                    group.rmdir()


def own_groups(root: Path) -> Iterator[tuple[list[str], Path]]:
    """Yields the controllers of each hierarchy, with this process's group in it. The hierarchy of
    cgroup v2 lists no controllers."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, names, path = line.split(":", 2)
            inner = os.path.normpath(path.lstrip("/") or ".")
            yield names.split(",") if names else [], root / "sys/fs/cgroup" / names / inner


def _usable(controllers: list[str], own: Path) -> dict[str, Path]:
    if controllers:
        is_ours = os.access(own, os.W_OK)
        return {name: own for name in _CONTROLLERS if name in controllers and is_ours}
    base = own.parent if own.name == _LEAF else own
    offered = [n for n in _CONTROLLERS if n in (base / "cgroup.controllers").read_text().split()]
    if not offered or not os.access(base / "cgroup.procs", os.W_OK):
        return {}
    # In v2 only a group without processes can limit its children. Others' are not ours to move.
    if (base / "cgroup.procs").read_text().split() == [str(os.getpid())]:
        (base / _LEAF).mkdir(exist_ok=True)
        (base / _LEAF / "cgroup.procs").write_text("0")
    (base / "cgroup.subtree_control").write_text(" ".join(f"+{name}" for name in offered))
    return dict.fromkeys(offered, base)


def _files(controller: str, milli: int, is_unified: bool) -> dict[str, str]:
    if controller == "cpu":
        quota = max(_LEAST_QUOTA_US, milli * _PERIOD_US // 1000)
        if is_unified:
            return {"cpu.max": f"{quota} {_PERIOD_US}"}
        return {"cpu.cfs_quota_us": str(quota)}
    size = str(max(LEAST_MEMORY, milli // 1000))
    if is_unified:
        return {"memory.max": size, "memory.swap.max": "0"}
    return {"memory.limit_in_bytes": size, "memory.memsw.limit_in_bytes": size}
