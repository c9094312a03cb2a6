"""The page on a large cluster. This file runs last, since what it submits stays."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import press, visit


def test_more_than_a_hundred_nodes_are_paged(page, offer_nodes):
    offer_nodes("many", [f"n-{n:03}" for n in range(130)])
    visit(page, "/nodes?search=many")
    expect(page.locator("tbody tr")).to_have_count(100)
    press(page, "Next")
    expect(page.locator("tbody tr")).to_have_count(30)
    page.reload()
    expect(page.locator(".pager")).to_contain_text("Page 2 · 130 in all")


@pytest.mark.timeout(900)
def test_a_hundred_thousand_jobs_are_paged_and_searched(page, cluster, client):
    job = {"command": "true", "queue": "none", "suspend": True}
    client.submit(job, id="needle", labels={"kind": "rare"})
    for first in range(0, 100_000, 20_000):
        cluster.outsider.submit(*({"id": f"hay-{n}", **job} for n in range(first, first + 20_000)))
    cluster.outsider.expect("accepted", 100_001, timeout_s=240, queue="none")
    visit(page, "/jobs")
    ids = page.get_by_role("link", name="hay-")
    expect(ids).to_have_count(50)
    expect(page.get_by_text("jobs in all")).to_contain_text("100,")
    newest = ids.first.inner_text()
    press(page, "Older")
    expect(ids.first).not_to_have_text(newest)

    page.get_by_label("Search id").fill("kind=rare")
    expect(page.locator("tbody a")).to_have_text(["needle"], timeout=120_000)
    client.submit(job, id="newer-needle", labels={"kind": "rare"})
    expect(page.locator("tbody a")).to_have_text(["newer-needle", "needle"], timeout=120_000)
    page.get_by_label("Search id").fill("HAY-9999")
    expect(ids).to_have_count(11, timeout=120_000)
    expect(page.get_by_text("11 jobs in all")).to_be_visible(timeout=120_000)
    expect(page.get_by_label("Search id")).to_be_focused()
