"""No name that the release gave its users is gone."""

import re
import subprocess
import sys
from importlib import import_module

import pytest

from klamm_schemas.forms import Form
from klamm_schemas.released import first_fields
from tests.release.installation import ROOT
from tests.release.names.listing import breaches, parse_listing

RELEASED = ROOT / "tests" / "release" / "released" / "names"
LISTS = ["commands", "outputs", "fields", "topics", "routes", "settings", "metrics", "python"]


@pytest.fixture(scope="module")
def current(tmp_path_factory):
    """In another process, since it imports every module and runs every command."""
    folder = tmp_path_factory.mktemp("names")
    command = [sys.executable, "-m", "tests.release.names", ROOT, folder, "--against", RELEASED]
    subprocess.run(command, cwd=ROOT, check=True)
    return folder


def listing(folder, name):
    return parse_listing((folder / f"{name}.txt").read_text())


@pytest.mark.parametrize("name", LISTS)
def test_every_released_name_is_still_there(current, name):
    released = listing(RELEASED, name)
    assert released
    found = list(breaches(released, listing(current, name)))
    assert not found, "\n".join(found)


def test_each_released_form_has_its_first_fields_listed_and_no_newer_one():
    released, checked = listing(RELEASED, "python"), []
    # Manifests are only ever read, so their modules, one level deeper, need no entries.
    for subject in filter(re.compile(r"klamm_schemas\.\w+\.[A-Z]\w+").fullmatch, released):
        module, _, name = subject.rpartition(".")
        form = getattr(import_module(module), name)
        if issubclass(form, Form) and form is not Form:
            assert first_fields(form), f"klamm_schemas.released has no entry for {subject}"
            assert set(first_fields(form)) <= set(released[subject]), subject
            checked.append(name)
    assert {"Job", "Queue", "Quota"} <= set(checked)


def test_a_loss_or_a_new_demand_is_named_and_an_addition_is_not():
    released = parse_listing("a: x y\na requires: x\nb:\nc: x\nc requires: x\n")
    current = parse_listing("a: x z\na requires: x z\nc: x y\nd: x\nd requires: x\n")
    assert list(breaches(released, current)) == ["a has lost y", "a now requires z", "b is gone"]
