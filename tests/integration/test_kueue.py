"""Kueue's kinds and a Job that uses them, from a file to the end of the job."""

from tests.support.command import write_json

HEAD = {"apiVersion": "kueue.x-k8s.io/v1beta2"}


def test_a_priority_class_and_a_topology_are_applied_listed_used_and_deleted(cluster, tmp_path):
    job = {"id": "hurried", "command": "true", "priority_class": "urgent"}
    done = cluster.klamm("submit", write_json(tmp_path / "job.json", job))
    assert "priority class urgent does not exist" in done.stderr
    urgent = {"kind": "WorkloadPriorityClass", "metadata": {"name": "urgent"}, "value": 500}
    hall = {
        "kind": "Topology",
        "metadata": {"name": "hall"},
        "spec": {"levels": [{"nodeLabel": "rack"}]},
    }
    cluster.klamm("apply", write_json(tmp_path / "kinds.json", [HEAD | urgent, HEAD | hall]))
    assert cluster.klamm("priority-class", "list").stdout.split()[2:] == ["urgent", "500"]
    assert cluster.klamm("topology", "list").stdout.split()[2:] == ["hall", "rack"]
    (status,) = cluster.klamm_json("wait", "hurried")["jobs"]
    assert (status["state"], status["priority"]) == ("succeeded", 500)
    assert cluster.http.delete("/v1/priority_classes/urgent").is_success
    assert cluster.http.get("/v1/priority_classes").json() == {"priority_classes": []}
