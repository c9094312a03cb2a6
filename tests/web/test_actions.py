"""A button acts once, and on what it was pressed for."""

import signal

from playwright.sync_api import expect

from tests.support.browser import button, press, visit


def commands_of(page):
    sent = []
    page.on("request", lambda request: request.method == "POST" and sent.append(request.url))
    return sent


def double_click_slowly(page, target, until):
    """The second click comes once the first has changed the page."""
    target.hover()
    for number in (1, 2):
        page.mouse.down(click_count=number)
        page.mouse.up(click_count=number)
        expect(until).to_be_visible()


def test_a_double_click_is_one_command(page, client, offer_nodes):
    client.wait(client.submit(id="once", command="[ $KLAMM_JOB_ID = once ] || sleep 300"))
    sent = commands_of(page)
    visit(page, "/jobs/once")
    button(page, "Rerun").dblclick()
    expect(page.get_by_role("heading", name="once-")).to_be_visible()
    offer_nodes("double", ["d"])
    visit(page, "/nodes?search=double")
    double_click_slowly(page, button(page, "Cordon"), until=button(page, "Uncordon"))
    expect(page.locator("#notice")).to_have_text("Node d is cordoned.")
    expect(page.locator("#notice")).to_be_hidden()
    assert [url.partition("?")[0].rpartition("/")[2] for url in sent] == ["rerun", "cordon"]


def test_the_focus_stays_with_its_node_and_its_job(page, client, offer_nodes):
    offer_nodes("focus", ["m"])
    visit(page, "/nodes?search=focus")
    button(page, "Cordon").focus()
    offer_nodes("focus", ["a", "m"])
    expect(page.locator("tbody tr")).to_have_count(2)
    page.keyboard.press("Enter")
    expect(page.locator("tbody .state")).to_have_text(["ready", "cordoned"])

    client.submit(id="focus-1", command="true")
    visit(page, "/jobs?search=focus-")
    page.get_by_role("link", name="focus-1").focus()
    client.submit(id="focus-2", command="true")
    expect(page.locator("tbody tr")).to_have_count(2)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="focus-1")).to_be_visible()


def test_a_slow_command_is_shown_at_once_and_a_stop_is_not_called_done(page, cluster, client):
    client.submit(id="slow", command="sleep 300")
    visit(page, "/jobs/slow")
    expect(page.locator("p .state")).to_have_text("running")
    cluster["deduper"].process.send_signal(signal.SIGSTOP)
    try:
        press(page, "Suspend")
        expect(page.locator("#notice")).to_have_text("Suspend: sending…")
    finally:
        cluster["deduper"].process.send_signal(signal.SIGCONT)
    expect(page.locator("#notice")).to_have_text("Job slow is being suspended.")
    page.route("**/resume*", lambda route: route.fulfill(status=202, json={"type": "pending"}))
    press(page, "Resume")
    expect(page.locator("#notice")).to_contain_text("Job slow: Kafka has the command")


def test_a_failed_gang_can_only_run_again_as_a_whole(page, client):
    client.wait(client.submit(id="pair", command="false", gang=True, completions=2))
    visit(page, "/jobs/pair")
    expect(page.get_by_role("button", name="Rerun")).to_have_text(["Rerun"])


def test_all_the_jobs_that_match_are_cancelled_and_no_other(page, client):
    job = {"command": "true", "suspend": True}
    client.submit_all([job | {"id": f"bulk-{n}", "user": "bo" if n else "al"} for n in range(61)])
    visit(page, "/jobs?search=bulk-&user=bo")
    press(page, "Cancel all")
    expect(page.locator("#notice")).to_have_text("60 jobs: cancelling")
    assert client.status("bulk-0").state == "suspended"
