"""What Klamm knows is shown where a user would look for it."""

import re

from playwright.sync_api import expect

from tests.support.browser import press, visit


def test_a_job_shows_its_spec_user_progress_use_results_and_timeline(page, client):
    script = """echo "score $RATE" > $KLAMM_RESULT_FILE; echo 0.5 half way > $KLAMM_PROGRESS_FILE
        [ $KLAMM_INDEX = 0 ] || sleep 300"""
    job = {"command": script, "user": "di", "matrix": {"RATE": ["0.1", "0.2"]}}
    client.submit(job, id="told", resources={"memory": "64Mi"})
    visit(page, "/jobs/told")
    expect(page.get_by_role("link", name="di", exact=True)).to_be_visible()
    expect(page.get_by_text("75% index 1: half way")).to_be_visible()
    expect(
        page.get_by_text(re.compile(r"asks for 1 cpu, 64Mi memory · peak memory \d"))
    ).to_be_visible()
    expect(page.get_by_role("region", name="Results").locator("tbody td")).to_have_text(
        ["0", "RATE=0.1", "score 0.1"]
    )
    expect(page.get_by_role("region", name="Spec")).to_contain_text('"RATE"')
    bars = page.get_by_role("region", name="Timeline").locator("rect")
    expect(bars).to_have_count(2)
    expect(page.get_by_role("region", name="Timeline").locator("rect.running")).to_have_count(1)
    page.get_by_role("link", name="Nodes").click()
    page.locator("rect.running", has_text="told, index 1").click()
    expect(page.get_by_role("heading", name="Log of index 1")).to_be_visible()


def test_a_job_that_waits_has_a_start_estimate(page, client):
    client.submit(id="later", command="true", not_before="2099-01-01T00:00Z")
    visit(page, "/jobs/later")
    expect(page.get_by_text(re.compile(r"Expected to start: in \d+d"))).to_be_visible()


def test_a_pipeline_is_a_graph_and_can_be_repaired(page, cluster, tmp_path):
    stages = [
        {"id": "fetch", "command": "true"},
        {"id": "train", "command": f"test -e {tmp_path}/mended", "depends_on": ["fetch"]},
        {"id": "tidy", "command": "true", "depends_on": [{"id": "train", "when": "finished"}]},
        {"id": "report", "command": "true", "depends_on": ["fetch", "train"]},
    ]
    answer = cluster.http.post("/v1/pipelines", json={"id": "run", "jobs": stages})
    visit(page, f"/jobs/{answer.json()['results'][0]['job_id'].replace('/', '%2F')}")
    page.get_by_role("link", name="its pipeline").click()
    graph = page.get_by_role("region", name="Graph")
    for stage in ("fetch: succeeded", "train: failed", "report: failed", "tidy: succeeded"):
        expect(graph.get_by_label(stage)).to_be_visible()
    expect(graph.locator(".edge")).to_have_count(4)
    (tmp_path / "mended").touch()
    press(page, "Repair")
    expect(graph.get_by_label("report: succeeded")).to_be_visible()


def test_a_schedule_can_be_triggered_and_paused(page, apply):
    apply("schedule", {"name": "yearly", "cron": "@yearly", "job": {"command": "true"}})
    page.get_by_role("link", name="Schedules").click()
    press(page, "Trigger")
    expect(page.get_by_role("row", name="yearly")).to_contain_text("succeeded")
    press(page, "Pause")
    expect(page.get_by_role("row", name="yearly")).to_contain_text("paused")
    page.get_by_role("link", name="succeeded").click()
    expect(page.get_by_role("heading", name="yearly@")).to_be_visible()


def test_the_tree_of_cohorts_shows_lending_shares_and_budgets(page, client, apply):
    apply("cohort", {"name": "vision", "parent": "campus", "weight": 2})
    taker = {"name": "taker", "cohort": "vision", "budget": {"hours": {"cpu": 900}, "per": "month"}}
    giver = {"name": "giver", "cohort": "campus", "quota": {"cpu": {"nominal": 8}}}
    apply("queue", giver, taker | {"quota": {"cpu": {"nominal": 0}}})
    client.submit(queue="taker", command="sleep 300", completions=2)
    tree = page.get_by_role("region", name="Cohorts").locator("[data-key='/campus']")
    # An eighth, rounded as the command rounds it.
    for text in (
        "vision · weight 2 · 12% of pool default",
        "cpu: 2 borrowed",
        "giver · cpu: 2 lent",
    ):
        expect(tree).to_contain_text(text)
    expect(tree).to_contain_text("900 of 900 cpu-hours left")


def test_a_node_shows_its_planned_drain_and_its_quarantine(page, client, offer_nodes):
    offer_nodes("care", ["sick"])
    visit(page, "/nodes?search=care")
    expect(page.locator("tbody .state")).to_have_text("ready")
    drain = {"type": "drain", "pool": "care", "node": "sick", "at": "2099-01-01T00:00Z"}
    list(client.send([drain | {"reason": "new switch"}]))
    expect(page.get_by_role("table")).to_contain_text(
        re.compile(r"will be drained in \d+d.*new switch")
    )

    def quarantine(route):
        found = route.fetch().json()
        found["nodes"][0] |= {"state": "cordoned", "quarantined_until": "2099-01-01T00:00:00Z"}
        found["nodes"][0]["quarantine_cause"] = "its disk is full"
        route.fulfill(json=found)

    page.route("**/v1/nodes*", quarantine)
    expect(page.get_by_role("table")).to_contain_text(
        re.compile("quarantined.*since its disk is full")
    )
    page.unroute_all(behavior="ignoreErrors")
