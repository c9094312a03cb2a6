import resource
from contextlib import contextmanager

from klamm.executor.drivers.process.keeper.journal import Entry, Journal, read_entries


@contextmanager
def files_end_at(size):
    """A write beyond it is cut short or fails, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_what_a_full_disk_lost_is_written_once_there_is_room(tmp_path):
    journal = Journal(tmp_path)
    journal.entries["first"] = Entry("note", pid=1)
    journal.save("first")
    assert not journal.is_damaged

    with files_end_at((tmp_path / "journal").stat().st_size + 20):
        journal.entries["second"] = Entry("note", pid=2)
        journal.save("second")
        journal.rewrite()
    assert journal.is_damaged
    assert list(read_entries(tmp_path)) == ["first"]

    journal.rewrite()
    del journal.entries["first"]
    journal.save("first")
    assert not journal.is_damaged
    assert read_entries(tmp_path) == {"second": Entry("note", pid=2)}
