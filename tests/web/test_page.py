"""The web page, used as an operator would."""

import re

from playwright.sync_api import expect

from tests.support.browser import press, visit

MARKUP = '<img src=x onerror="document.title=1">'


def test_signing_in_as_a_reader_shows_all_and_allows_nothing(blank_page, cluster, client):
    page = blank_page
    client.submit(id="guarded", command="true", suspend=True)
    page.goto(f"{client.url}/#/jobs/guarded")
    page.get_by_label("Token").fill("wrong")
    press(page, "Sign in")
    expect(page.get_by_role("alert")).to_have_text("That token is not known.")
    page.get_by_label("Token").fill(cluster.klamm("token", "create", "guest", "--role=read").stdout)
    press(page, "Sign in")
    expect(page.get_by_role("heading", name="guarded")).to_be_visible()
    expect(page.get_by_role("button", name="Cancel")).to_be_disabled()


def test_queues_show_quota_use_and_share_as_they_change(page, client, apply):
    quota = {"cpu": {"nominal": 4}, "memory": {"nominal": "8Gi"}}
    apply("queue", *({"name": name, "cohort": "lab", "quota": quota} for name in ("ml", "etl")))
    card = page.get_by_role("region", name="ml")
    expect(card).to_contain_text("0 of 4 cpu")
    flat = card.get_by_role("img", name="Use of cpu").locator("path").get_attribute("d")
    client.submit(queue="ml", command="sleep 300", completions=6, resources={"memory": "1Gi"})
    for text in ("6 of 4 cpu, 2 borrowed", "6Gi of 8Gi memory", "38% of pool default"):
        expect(card).to_contain_text(text)
    expect(card).to_contain_text("1 running, 0 waiting, 1 admitted")
    expect(card).to_contain_text("Quota held")
    for chart in ("Use of cpu", "Share of pool default"):
        expect(card.get_by_role("img", name=chart).locator("path")).not_to_have_attribute("d", flat)


def test_a_job_that_waits_says_why_and_can_be_cancelled(page, client, apply):
    apply("queue", {"name": "small", "quota": {"cpu": {"nominal": 2}}})
    job = {"queue": "small", "command": "sleep 300", "resources": {"cpu": 2}}
    next(event for event in client.watch(client.submit(job)) if event.type == "admitted")
    client.submit(job, id="second")
    visit(page, "/jobs/second")
    expect(page.get_by_text("cpu is short by 2")).to_be_visible()
    press(page, "Cancel")
    expect(page.locator("p .state")).to_have_text("cancelled")
    expect(page.get_by_text("Why it waits")).to_be_hidden()


def test_a_sweep_has_a_map_countdowns_live_logs_and_a_retry(page, client, tmp_path):
    gate = tmp_path / "gate"
    script = f"""
        echo "index $KLAMM_INDEX, attempt $KLAMM_ATTEMPT"
        case $KLAMM_INDEX/$KLAMM_ATTEMPT in
          3/*) exit 42;;
          70/1) exit 1;;
          5/*) until [ -e {gate} ]; do sleep 0.05; done; echo opened; sleep 300;;
        esac"""
    client.submit(
        id="sweep",
        command=script,
        completions=120,
        backoff_limit_per_index=1,
        reschedule={"delay": "10m"},
        failure_policy=[{"action": "fail_index", "exit_codes": [42]}],
    )
    visit(page, "/jobs/sweep")
    expect(page.locator(".legend")).to_have_text("1 failed1 backing off1 running117 succeeded")
    countdown = page.locator("time", has_text=re.compile(r"in 9m"))
    expect(countdown).not_to_have_text(countdown.inner_text())

    page.locator("[data-index='5']").click()
    expect(page.get_by_label("Log")).to_have_text("index 5, attempt 1")
    gate.touch()
    expect(page.get_by_label("Log")).to_have_text("index 5, attempt 1 opened")

    page.locator("[data-index='70']").click()
    expect(page.get_by_label("Log")).to_have_text("index 70, attempt 1")
    press(page, "Retry now")
    expect(page.get_by_label("Log")).to_have_text("index 70, attempt 2")
    expect(page.locator(".legend")).to_have_text("1 failed1 running118 succeeded")
    page.get_by_role("button", name="log", exact=True).first.click()
    expect(page.get_by_label("Log")).to_have_text("index 70, attempt 1")

    press(page, "Cancel")
    press(page, "Rerun failed")
    expect(page.get_by_role("heading", name="sweep-")).to_be_visible()
    expect(page.locator(".legend")).to_have_text("1 failed1 running")


def test_users_text_stays_text(page, client):
    job_id = "née:a+b=c@1"
    client.wait(client.submit(id=job_id, command=["echo", MARKUP], labels={MARKUP: MARKUP}))
    client.wait(client.submit(id="unstartable", command=[MARKUP]))
    visit(page, "/jobs")
    expect(page.get_by_role("row", name="unstartable")).to_contain_text(MARKUP)
    page.get_by_role("link", name=job_id).click()
    expect(page.get_by_label("Log")).to_have_text(MARKUP)
    expect(page.locator("p .tag")).to_have_text(f"{MARKUP}={MARKUP}")
    assert (page.locator("img").count(), page.title()) == (0, f"{job_id} · Klamm")


def test_a_node_shows_its_load_and_can_be_drained(page, client):
    job = client.submit(command="sleep 300", resources={"cpu": 5})
    page.get_by_role("link", name="Nodes").click()
    page.get_by_label("Search nodes").fill("default/")
    expect(page.locator("tbody tr")).to_have_count(1)
    expect(page.get_by_role("table")).to_contain_text("5 of 16 cpu")
    press(page, "Drain")
    expect(page.get_by_role("table")).to_contain_text("0 of 16 cpu")
    assert client.status(job).attempts[0].state == "preempted"
    press(page, "Uncordon")
    expect(page.get_by_role("table")).to_contain_text("5 of 16 cpu")


def test_usage_is_shown_by_hour_and_by_day(page, client):
    client.wait(client.submit(command="sleep 1"))
    page.get_by_role("link", name="Usage").click()
    expect(page.get_by_role("row", name="default")).to_contain_text(re.compile(r"0\.\d+"))
    page.get_by_label("Period").select_option("day")
    expect(page.get_by_role("img", name="cpu-hours by day").locator("rect").first).to_be_attached()
