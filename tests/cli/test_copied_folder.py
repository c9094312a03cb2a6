"""A copy of a running cluster's folder lists the original's processes, which are not its own."""

import os
import shutil
import subprocess
from contextlib import ExitStack, contextmanager

import pytest

from klamm.executor.drivers.process.keeper import PID_NAME
from klamm.executor.drivers.process.keeper.journal import Entry, Journal, read_entries
from klamm.identity import identity
from klamm.local.cluster.folder import ClusterState, Folder, ProcessRecord
from klamm.local.cluster.stopping import stop_children
from tests.support.command import klamm
from tests.support.waiting import is_running


@contextmanager
def sleeper(name, directory):
    directory.mkdir(parents=True, exist_ok=True)
    with subprocess.Popen(["sleep", "300"], cwd=directory, start_new_session=True) as process:
        try:
            yield ProcessRecord(name, process.pid, identity(process.pid))
        finally:
            process.kill()


@pytest.fixture
def running(tmp_path):
    """The pids of stand-ins, each in the folder that the real process works in."""
    folder = Folder(tmp_path / "original")
    folder.create()
    home = folder.executors / "node"
    places = {
        "supervisor": folder.path,
        "kafka": folder.path / "kafka",
        "gateway": folder.path,
        "keeper": home,
        "attempt": tmp_path,
    }
    with ExitStack() as stack:
        processes = [stack.enter_context(sleeper(*place)) for place in places.items()]
        supervisor, *children, keeper, attempt = processes
        ports = dict.fromkeys(("kafka", "redis", "gateway-0"), 1)
        folder.save(ClusterState(1, ports, True, supervisor, children))
        (home / PID_NAME).write_text(f"{keeper.pid} {keeper.identity}")
        journal, name = Journal(home), f"{os.urandom(10).hex()}/0/1"
        journal.entries[name] = Entry(None, attempt.pid, attempt.identity)
        journal.save(name)
        yield [process.pid for process in processes]


def test_a_copy_neither_shows_nor_stops_the_original(running, tmp_path):
    copy = shutil.copytree(tmp_path / "original", tmp_path / "copy")
    assert "No cluster is running" in klamm("down", "--dir", copy).stdout
    assert "no cluster is running" in klamm("ps", "--dir", copy, expect=1).stderr
    assert "no cluster is running" in klamm("list", env={"KLAMM_DIR": copy}, expect=1).stderr
    # As `klamm up` does first.
    stop_children(Folder(copy))
    assert all(map(is_running, running))
    assert read_entries(copy / "executors" / "node") == {}


def test_a_folder_that_was_renamed_still_has_its_cluster(running, tmp_path):
    renamed = (tmp_path / "original").rename(tmp_path / "renamed")
    (tmp_path / "link").symlink_to(renamed)
    assert klamm("down", "--dir", tmp_path / "link").stdout == "Klamm is down.\n"
    assert not any(map(is_running, running))
