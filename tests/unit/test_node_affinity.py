"""Rules on nodes' labels, as a manifest gives them."""

import pytest

from tests.support.manifests import manifest
from tests.support.stories import Story, define, nodes, submit

NODES = [
    *nodes(1, "north", {"region": "north", "age": "3"}, cpu=1),
    *nodes(1, "south", {"region": "south", "age": "12", "spot": ""}, cpu=1),
    *nodes(1, "bare", cpu=1),
]


def rule(key, operator, *values):
    return {"key": key, "operator": operator, "values": list(values)}


def nodes_used(*terms):
    required = {
        "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": list(terms)}
    }
    pod = {"affinity": {"nodeAffinity": required}}
    job = manifest({"resources": {"requests": {"cpu": 1}}}, pod, completions=3, parallelism=3)
    story = Story({"command": {"type": "submit", "job": job}}, nodes=NODES)
    return " ".join(sorted({a.node.partition("-")[0] for a in story["a"].attempts if a.node}))


@pytest.mark.parametrize(
    ("terms", "used"),
    [
        ([[rule("region", "In", "north", "east")]], "north"),
        ([[rule("region", "NotIn", "north")]], "bare south"),
        ([[rule("spot", "Exists")]], "south"),
        ([[rule("spot", "DoesNotExist"), rule("region", "Exists")]], "north"),
        ([[rule("age", "Gt", "3")]], "south"),
        ([[rule("age", "Lt", "12")], [rule("region", "DoesNotExist")]], "bare north"),
    ],
)
def test_a_node_must_meet_all_the_rules_of_one_term(terms, used):
    assert nodes_used(*({"matchExpressions": term} for term in terms)) == used


def test_a_job_that_fits_no_node_says_what_it_needs():
    story = Story(submit("a", node_affinity=[{"match": [rule("region", "in", "east")]}]))
    assert "a node with region in east" in story["a"].message


def test_a_flavor_whose_labels_cannot_meet_it_is_skipped():
    quotas = [{"name": name, "quota": {"cpu": {"nominal": 1}}} for name in ("north", "south")]
    story = Story(
        *(define("flavor", name, node_labels={"region": name}) for name in ("north", "south")),
        define("queue", "default", flavors=quotas),
        submit("a", 1, node_affinity=[{"match": [rule("region", "not_in", "north")]}]),
        nodes=NODES,
    )
    assert [event["flavors"] for event in story.of_type("admitted")] == [["south"]]
