"""Headless Chromium, and what tests do in it."""

import os
import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)


@contextmanager
def chromium():
    program = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    assert program, "install Chromium, or set CHROMIUM to its path"
    # Playwright turns its updates and background requests off. No name resolves either.
    offline = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=offline)


def visit(page, address):
    page.goto(f"{page.url.partition('#')[0]}#{address}")


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def press(within, name):
    button(within, name).click()


def expect_log(cluster, job_id, text):
    """In a browser of its own, for the tests of a driver."""
    with chromium() as browser:
        page = browser.new_page()
        page.goto(cluster.klamm("web").stdout.strip())
        expect(page.get_by_text("admin (admin)")).to_be_visible()
        visit(page, f"/jobs/{job_id}")
        expect(page.get_by_label("Log")).to_have_text(text)
