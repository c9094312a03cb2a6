"""The page never shows what is old or wrong as if it were current."""

import re
import signal
from contextlib import contextmanager

from playwright.sync_api import expect

from tests.support.browser import button, press, visit


@contextmanager
def frozen(instance):
    instance.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        instance.process.send_signal(signal.SIGCONT)


def test_a_frozen_gateway_or_projector_is_told_of_wherever_the_page_is_scrolled(
    page, cluster, client
):
    client.wait(client.submit(id="scrolled", command="true"))
    page.set_viewport_size({"width": 800, "height": 300})
    visit(page, "/jobs/scrolled")
    page.get_by_role("region", name="Spec").scroll_into_view_if_needed()
    assert page.evaluate("scrollY") > 200
    with frozen(cluster["gateway"]):
        expect(page.get_by_role("alert")).to_have_text(re.compile(r"These figures are \ds old"))
        expect(page.get_by_role("alert")).to_be_in_viewport()
    expect(page.get_by_role("alert")).to_be_hidden()
    with frozen(cluster["projector"]):
        expect(page.get_by_text(re.compile(r"projector is \d+ s behind"))).to_be_in_viewport()
    expect(page.get_by_text("may be out of date")).to_be_hidden()


def test_a_wait_is_explained_as_the_command_does_and_leaves_no_events(page, cluster, client, apply):
    apply("queue", {"name": "line", "quota": {"cpu": {"nominal": 0}}, "cohort": "idle"})
    for name in ("first", "next", "third"):
        client.submit(id=name, command="true", queue="line")
    visit(page, "/jobs/third")
    why = page.get_by_role("region", name="Why it waits").locator(".text")
    expect(why).to_contain_text("number 3 of 3")
    client.cancel("first")
    client.cancel("next")
    expect(why).to_contain_text("number 1 of 1")
    client.submit(id="unfit", command="true", resources={"cpu": 99})
    visit(page, "/jobs/unfit")
    expect(why).to_contain_text("it waits for nodes that could hold it")
    expect(why).to_have_text(cluster.klamm("explain", "unfit").stdout)
    assert [event["job_id"] for event in cluster.outsider.expect("explained")] == ["unfit"]


def test_the_map_tells_stopped_from_not_started_and_running_from_waiting(page, client, tmp_path):
    script = f"""touch {tmp_path}/$KLAMM_INDEX; [ $KLAMM_INDEX = 2 ] || sleep 300
        until [ $(ls {tmp_path} | wc -l) = 6 ]; do sleep 0.05; done; exit 1"""
    client.submit(id="six", command=script, completions=8, parallelism=6, backoff_limit=0)
    visit(page, "/jobs/six")
    expect(page.locator(".legend")).to_have_text("1 failed5 stopped2 not started")
    client.submit(id="wide", command="sleep 300", completions=40, resources={"cpu": 8})
    visit(page, "/jobs/wide")
    expect(page.locator(".legend")).to_have_text("2 running38 waiting for a node")


def test_a_new_job_does_not_get_the_log_of_a_deleted_one_with_its_id(page, client):
    client.wait(client.submit(id="twice", command="echo old"))
    visit(page, "/jobs/twice")
    expect(page.get_by_label("Log")).to_have_text("old")
    client.delete("twice")
    client.submit(id="twice", command="echo new")
    expect(page.get_by_label("Log")).to_have_text("new")


def test_a_log_reads_as_in_a_terminal_and_says_when_it_is_full(page, client, tmp_path):
    gate = tmp_path / "gate"
    script = rf"""printf '\033[1;31mred\033[0m\r\n10%%\r20%%\r\033[3'
        until [ -e {gate} ]; do sleep 0.05; done; printf '2m100%%\n'
        yes "$(printf %099d 0)" | head -c 2000000; sleep 300"""
    client.submit(id="colours", command=script)
    visit(page, "/jobs/colours")
    expect(page.get_by_label("Log")).to_have_text("red 20%")
    gate.touch()
    expect(page.get_by_label("Log")).to_contain_text("has reached its cap of 1 MiB")
    assert page.get_by_label("Log").text_content().startswith("red\n100%\n000")


def test_a_failed_index_is_reached_by_its_stripe_by_keyboard_and_by_its_number(page, client):
    script = "echo I am $KLAMM_INDEX; [ $KLAMM_INDEX != 1501 ]"
    client.wait(client.submit(id="large", command=script, completions=3000, indexes="1499-1503"))
    log = page.get_by_label("Log")
    visit(page, "/jobs/large")
    expect(log).to_have_text("I am 1499")
    page.locator(".map rect.failed").click()
    expect(log).to_have_text("I am 1501")
    page.get_by_label("Index", exact=True).fill("1503")
    expect(log).to_have_text("I am 1503")
    button(page, "Failed index 1501").press("Enter")
    expect(log).to_have_text("I am 1501")
    page.get_by_label("Index", exact=True).fill("1500")
    press(page, "Rerun failed")
    expect(page.get_by_role("heading", name="large-")).to_be_visible()
    expect(log).to_have_text("I am 1501")


def test_a_queue_is_found_by_a_part_of_its_name_or_an_alias(page, client, apply):
    apply("queue", {"name": "research"})
    apply("alias", {"name": "lab", "queue": "research"})
    job = {"command": "sleep 1", "queue": "research", "labels": {"owner": "Ada Lovelace"}}
    client.wait(client.submit(job, id="hers"))
    for name in ("res", "Research", "lab"):
        visit(page, f"/jobs?queue={name}")
        expect(page.locator("tbody a")).to_have_text(["hers"])
        visit(page, f"/usage?queue={name}")
        expect(page.locator("tbody td:first-child")).to_have_text(["research"])
    for search in ("owner=Ada Lovelace", 'her owner="Ada Lovelace"', 'owner="Ada Lovelace" her'):
        visit(page, "/nodes")
        visit(page, f"/jobs?search={search.replace('=', '%3D')}")
        expect(page.locator("tbody a")).to_have_text(["hers"])


def test_usage_and_lists_span_midnight(page):
    def used(hour):
        return {"period": hour, "queue": "night", "pool": "p", "resource_hours": {"cpu": 2}}

    def answer(pattern, body):
        date = {"Date": "Sat, 01 Jan 2028 00:30:00 GMT"}
        page.route(pattern, lambda route: route.fulfill(json=body, headers=date))

    page.clock.install(time="2028-01-01T00:30:00Z")
    hours = ["2027-12-30T00:00:00.000Z", "2027-12-31T23:00:00.000Z", "2028-01-01T00:00:00.000Z"]
    answer("**/v1/usage*", {"usage": [*map(used, hours)], "next": None})
    visit(page, "/usage")
    expect(page.locator("rect title")).to_have_text(
        ["2027-12-31 23:00, night: 2", "2028-01-01 00:00, night: 2"]
    )
    job = {"queue": "q", "state": "failed", "labels": {}, "succeeded": 0, "completions": 1}
    jobs = [job | {"id": hour, "uid": hour, "created_at": hour} for hour in hours]
    answer("**/v1/jobs*", {"jobs": jobs, "next": None, "total": 3})
    visit(page, "/jobs")
    expect(page.locator("time")).to_have_text(["2d ago", "1h 30m ago", re.compile("^30m")])
