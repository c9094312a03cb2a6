"""Addresses that can be shared, and signing in."""

from playwright.sync_api import expect

from tests.support.browser import button, press, visit


def test_filters_and_the_page_survive_back_and_signing_in(page, cluster, client):
    jobs = [
        {"id": f"kept-{n}", "command": "true", "user": "cy", "completions": 0} for n in range(53)
    ]
    client.submit_all(jobs)
    visit(page, "/jobs")
    page.get_by_label("User").fill("cy")
    page.get_by_label("Finished").select_option("1h")
    expect(page.get_by_text("53 jobs in all")).to_be_visible()
    press(page, "Older")
    links = page.locator("tbody a")
    expect(links).to_have_count(3)
    last = links.all_inner_texts()
    links.first.click()
    page.go_back()
    expect(links).to_have_text(last)
    press(page, "Sign out")
    page.get_by_label("Token").fill(cluster.klamm("web").stdout)
    press(page, "Sign in")
    expect(links).to_have_text(last)
    expect(page.get_by_label("User")).to_have_value("cy")

    for job_id in last:
        client.delete(job_id)
    expect(links).to_have_count(50)


def test_jobs_are_found_by_their_node(page, client):
    status = client.wait(client.submit(id="placed", command="true"))
    client.wait(client.submit(id="placed-nowhere", command="true", completions=0))
    visit(page, f"/jobs?search=placed&node={status.attempts[0].node}")
    expect(page.locator("tbody a")).to_have_text(["placed"])


def test_a_gateway_that_is_busy_at_load_costs_no_token(page):
    statuses = [429, 503]

    def refuse(route):
        route.fulfill(status=statuses.pop(), json={"detail": "later"})

    page.route("**/v1/token", refuse, times=2)
    page.reload()
    expect(page.get_by_text("admin (admin)")).to_be_visible()
    assert statuses == []


def test_a_token_with_a_low_rate_limit_sees_the_queues(blank_page, cluster, client, apply):
    apply("queue", *({"name": f"rated-{n}", "cohort": "rated"} for n in range(10)))
    token = cluster.klamm("token", "create", "slow", "--role=read", "--rate-limit=2").stdout.strip()
    blank_page.goto(f"{client.url}/#token={token}")
    blank_page.get_by_label("Search queues").fill("rated")
    expect(blank_page.locator("section.queue")).to_have_count(10)


def test_an_address_that_cannot_be_decoded_is_answered(page):
    visit(page, "/jobs/%E0")
    expect(page.get_by_text("There is no such job")).to_be_visible()


def test_a_phone_shows_whole_labels_and_every_button(page, apply, offer_nodes):
    apply("queue", {"name": "vast", "quota": {"memory": {"nominal": "1000Gi"}}})
    offer_nodes("phone", ["a-node-with-a-long-name"], **{"hugepages-2Mi": 64 * 2**20})
    page.set_viewport_size({"width": 360, "height": 900})
    visit(page, "/queues?search=vast")
    label = page.locator(".y-axis span").first
    expect(label).to_have_text("1,000Gi")
    expect(label).to_be_in_viewport(ratio=1)
    assert label.bounding_box()["height"] > 10
    visit(page, "/nodes?search=phone")
    expect(page.get_by_text("0 of 64Mi hugepages-2Mi")).to_be_visible()
    expect(button(page, "Drain")).to_be_in_viewport(ratio=1)
