"""A cluster, and headless Chromium. KLAMM_TEST_SCREENSHOTS names a folder for pictures."""

import os
from pathlib import Path

import pytest
from playwright.sync_api import expect

from klamm import Client
from klamm.service.wall_clock import now_ms
from klamm_schemas.codec import encode
from klamm_schemas.private.leases import Inventory, NodeSpec, Report
from klamm_schemas.topics import partition_of
from tests.support.browser import chromium
from tests.support.deployment import TOKEN, Deployment
from tests.support.servers import local_servers


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("web")
    settings = {"keyring_file": folder / "keyring", "node_resources": "cpu=16,memory=32Gi"}
    # The nodes that tests make up send no heartbeats.
    settings["node_timeout"] = "1h"
    with local_servers(folder) as servers, Deployment(servers, folder, **settings) as made:
        yield made.start()


@pytest.fixture
def client(cluster):
    with Client(cluster.env["KLAMM_GATEWAY"], TOKEN) as made:
        yield made
        for state in ("queued", "running"):
            list(made.send({"type": "cancel", "id": job.id} for job in made.jobs(state=state)))


@pytest.fixture(scope="session")
def browser():
    with chromium() as made:
        yield made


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
    expect(page.locator("#trouble")).to_be_hidden()
    page.close()
    assert faults == []


@pytest.fixture
def page(blank_page, cluster):
    blank_page.goto(cluster.klamm("web").stdout.strip())
    expect(blank_page.get_by_text("admin (admin)")).to_be_visible()
    assert TOKEN not in blank_page.url
    return blank_page


@pytest.fixture
def apply(client):
    def apply(kind, *definitions):
        results = client.send({"type": f"apply_{kind}", kind: each} for each in definitions)
        assert {result.type for result in results} == {f"{kind}_applied"}

    return apply


@pytest.fixture
def offer_nodes(cluster):
    """As an executor would, in a pool of the same name."""

    def offer_nodes(pool, names, **resources):
        amounts = tuple((name, 1000 * n) for name, n in sorted({"cpu": 1, **resources}.items()))
        inventory = Inventory([NodeSpec(name, amounts) for name in names], [])
        report = Report(pool=pool, executor=pool, generation=now_ms(), seq=1, inventory=inventory)
        topic, producer = cluster.prefix + "reports", cluster.outsider.producer
        partitions = len(producer.list_topics(topic, timeout=30).topics[topic].partitions)
        producer.produce(topic, encode(report), partition=partition_of(pool, partitions))
        assert producer.flush(60) == 0

    return offer_nodes
