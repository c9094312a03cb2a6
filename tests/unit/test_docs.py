"""The manual agrees with the code, and its links and tables are whole."""

import re
from pathlib import Path

import pytest

from docs.generate import REFERENCE, pages
from klamm_schemas.job import Job
from klamm_schemas.queue import Alias, Cohort, Flavor, Queue

ROOT = Path(__file__).parents[2]
MANUAL = sorted((ROOT / "docs").rglob("*.md"))

each_page = pytest.mark.parametrize(
    "page", [*sorted(ROOT.glob("*.md")), *MANUAL], ids=lambda page: str(page.relative_to(ROOT))
)


def prose(page):
    """The page without its code blocks."""
    return re.sub(r"^ *```.*?^ *```$", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    """Of its headings, as GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def relative_links(page):
    for link in re.findall(r"\]\(([^)\s]+)\)", prose(page)):
        if "://" not in link:
            path, _, anchor = link.partition("#")
            yield link, (page.parent / path).resolve() if path else page, anchor


def test_the_generated_pages_are_up_to_date():
    stale = [page.name for page, text in pages().items() if page.read_text() != text]
    assert not stale, "run `make docs`"


@pytest.mark.parametrize(
    ("model", "page"),
    [(Job, "jobs.md"), *((model, "queues.md") for model in (Queue, Cohort, Flavor, Alias))],
)
def test_every_field_has_a_row_on_its_reference_page(model, page):
    rows = re.findall(r"^\| `(\w+)` \|", prose(REFERENCE / page), re.MULTILINE)
    assert not model.model_fields.keys() - set(rows), "run `make docs`"


@each_page
def test_every_relative_link_leads_to_a_file_and_a_heading(page):
    broken = [
        link
        for link, target, anchor in relative_links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert not broken


@each_page
def test_no_table_has_a_blank_or_missing_cell(page):
    for table in re.findall(r"(?:^ *\|.*\n)+", prose(page), re.MULTILINE):
        rows = [re.split(r"(?<!\\)\|", line.strip())[1:-1] for line in table.splitlines()]
        for row in rows:
            assert len(row) == len(rows[0]), row
            assert all(cell.strip() for cell in row), row


def test_the_index_lists_every_page():
    index = ROOT / "docs" / "README.md"
    listed = {target for _, target, _ in relative_links(index)}
    assert not {page.resolve() for page in MANUAL if page != index} - listed
