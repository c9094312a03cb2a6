"""A cluster, and headless Chromium. KLAMM_TEST_SCREENSHOTS names a folder for pictures."""

import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from klamm import Client
from tests.support.deployment import TOKEN, Deployment
from tests.support.servers import local_servers

expect.set_options(timeout=30_000)


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("web")
    settings = {"keyring_file": folder / "keyring", "node_resources": "cpu=16,memory=32Gi"}
    with local_servers(folder) as servers, Deployment(servers, folder, **settings) as made:
        yield made.start()


@pytest.fixture
def client(cluster):
    with Client(cluster.env["KLAMM_GATEWAY"], TOKEN) as made:
        yield made
        for job in made.jobs(state="running"):
            made.cancel(job)


@pytest.fixture(scope="session")
def browser():
    program = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    assert program, "install Chromium, or set CHROMIUM to its path"
    # Playwright turns its updates and background requests off. No name resolves either.
    offline = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=offline)


@pytest.fixture
def blank_page(browser, cluster, request):
    """Fails the test on a script error, a breach of the page's policy or a request elsewhere."""
    page, faults = browser.new_page(viewport={"width": 1280, "height": 800}), []
    own = (cluster.env["KLAMM_GATEWAY"], "data:")
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda sent: sent.url.startswith(own) or faults.append(sent.url))
    page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
    page.on("dialog", lambda dialog: dialog.accept())
    yield page
    if folder := os.environ.get("KLAMM_TEST_SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{request.node.name[5:45]}.png"), full_page=True)
    assert page.locator("#trouble").all_inner_texts() == [""]
    page.close()
    assert faults == []


@pytest.fixture
def page(blank_page, cluster):
    blank_page.goto(cluster.klamm("web").stdout.strip())
    expect(blank_page.get_by_text("admin (admin)")).to_be_visible()
    assert TOKEN not in blank_page.url
    return blank_page
