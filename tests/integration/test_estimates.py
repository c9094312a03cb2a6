from tests.support.waiting import wait_until


def test_status_has_an_estimate_and_does_without_while_admission_is_down(cluster, tmp_path):
    (tmp_path / "queue.yaml").write_text("{type: queue, name: single, max_running_jobs: 1}")
    cluster.klamm("apply", tmp_path / "queue.yaml")
    for job_id in ("ahead", "behind"):
        path = tmp_path / f"{job_id}.yaml"
        path.write_text(f"{{id: {job_id}, queue: single, command: sleep 600, timeout: 10m}}")
        cluster.klamm("submit", path)
        cluster.outsider.expect("attempt_started", 1, job_id="ahead")
    wait_until(lambda: "estimate:" in cluster.klamm("status", "behind").stdout, "an estimate")
    assert cluster.klamm_json("explain", "behind")["estimated_start_at"]
    assert cluster.klamm_json("explain", "ahead")["estimated_start_at"] is None

    cluster["admission"].kill()
    page = cluster.klamm("status", "behind").stdout
    assert "WaitingForQuota" in page
    assert "estimate:" not in page
    cluster["admission"].start()
    for job_id in ("behind", "ahead"):
        cluster.klamm("cancel", job_id)
