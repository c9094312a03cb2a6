import os
import subprocess
import sys
from pathlib import Path

import pytest

from klamm.executor.drivers.process.keeper import scratch
from klamm.executor.drivers.process.keeper.runner import Runner

NOBODY = 65534


def nest(top, depth):
    """Its path grows longer than any that the kernel takes."""
    top.mkdir(parents=True)
    here = os.open(top, os.O_RDONLY)
    for _ in range(depth):
        os.mkdir("deeper", dir_fd=here)
        here, above = os.open("deeper", os.O_RDONLY, dir_fd=here), here
        os.close(above)
    os.close(here)


def test_a_keeper_starts_on_any_depth_of_folders_and_removes_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    nest(Path("scratch/u-0-1"), 1500)
    assert Runner(print).is_empty
    assert not list(Path("scratch").iterdir())


def test_folders_without_rights_are_removed_by_a_user_who_is_not_root(tmp_path):
    program = f"""
import os
from pathlib import Path
from klamm.executor.drivers.process.keeper import scratch

if os.geteuid() == 0:
    os.chown(".", {NOBODY}, {NOBODY})
    os.setuid({NOBODY})
for mode in (0o555, 0o000, 0o111, 0o444):
    folder = Path("job", str(mode), "module")
    folder.mkdir(parents=True)
    (folder / "go.mod").touch(0o444)
    folder.chmod(mode)
    folder.parent.chmod(mode)
Path("job").chmod(0o500)
scratch.remove(Path("job"))
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("link", ["job", "job/inner/link"])
def test_what_a_link_points_to_is_left_alone(tmp_path, link):
    kept = tmp_path / "kept/data"
    kept.mkdir(parents=True)
    (tmp_path / link).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / link).symlink_to(kept.parent)
    scratch.remove(tmp_path / "job")
    assert sorted(tmp_path.rglob("*")) == [kept.parent, kept]


def test_a_folder_that_is_moved_meanwhile_does_not_lead_out_of_the_attempts(tmp_path, monkeypatch):
    for name in ("job/a", "job/b", "kept/a", "kept/b"):
        (tmp_path / name).mkdir(parents=True)
    remove_files = scratch._remove_files

    def move_it_away(folder):
        here = Path(f"/proc/self/fd/{folder}").readlink()
        if here.parent.name == "job":
            here.rename(tmp_path / "kept/moved")
        return remove_files(folder)

    monkeypatch.setattr(scratch, "_remove_files", move_it_away)
    scratch.remove(tmp_path / "job")
    assert sorted(path.name for path in (tmp_path / "kept").iterdir()) == ["a", "b", "moved"]
