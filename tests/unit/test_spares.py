import pytest

from klamm.executor.drivers.process.keeper.spares import Spares, stamp_of


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "first").mkdir(mode=0o700)
    return tmp_path / "first"


def test_an_untouched_folder_goes_to_one_later_attempt(folder):
    spares = Spares()
    assert spares.keep(folder, stamp_of(folder), now=0)
    assert spares.move_one_to(folder.with_name("second"))
    assert not spares.move_one_to(folder.with_name("third"))
    assert [path.name for path in folder.parent.iterdir()] == ["second"]


def swap_for_link(folder):
    folder.symlink_to(folder.rename(folder.with_name("elsewhere")))


@pytest.mark.parametrize(
    "touch", [lambda f: (f / ".hidden").touch(), lambda f: f.chmod(0o777), swap_for_link]
)
def test_a_folder_that_was_touched_is_not_kept(folder, touch):
    stamp = stamp_of(folder)
    touch(folder)
    assert not Spares().keep(folder, stamp, now=0)


def test_a_spare_that_nobody_takes_is_removed(folder):
    spares = Spares()
    spares.keep(folder, stamp_of(folder), now=0)
    (wait_s,) = spares.remove_old(now=0)
    assert folder.exists()
    assert spares.remove_old(now=wait_s) == []
    assert not folder.exists()
