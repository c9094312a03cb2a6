"""Gangs keep to domains: when placed, when passed by others, and when they preempt."""

import pytest
from pydantic import ValidationError

from klamm_schemas.job import Job
from tests.support.stories import Story, order, queue, submit

LEVELS = ["block", "rack", "host"]


def cluster(**cpus):
    """A name such as `a1x` is block a, rack 1 and host x. Racks of all blocks share their names."""
    return [
        {
            "name": name,
            "numbered": False,
            "resources": {"cpu": count},
            "labels": dict(zip(LEVELS, name, strict=True)),
        }
        for name, count in cpus.items()
    ]


def gang(size, at=0, duration=1, job_id="gang", **fields):
    level = {name: fields.pop(name) for name in ("required", "preferred") if name in fields}
    topology = {"levels": LEVELS, **level}
    return submit(job_id, at, duration, gang=True, completions=size, topology=topology, **fields)


def on(host, job_id, at, duration, cpu=1, **fields):
    selector = dict(zip(LEVELS, host, strict=True))
    return submit(job_id, at, duration, node_selector=selector, resources={"cpu": cpu}, **fields)


def hosts(story, job_id="gang"):
    """In the order of the ranks."""
    return [attempt.node for attempt in story[job_id].attempts]


def test_racks_of_the_same_name_in_two_blocks_are_two_domains():
    story = Story(gang(4, required="rack"), nodes=cluster(a1x=2, b1x=2))
    assert story["gang"].reason == "NoNodeFits"
    assert "with one value of rack could hold 2 of the gang's 4" in story["gang"].message


def test_a_preferred_level_widens_to_several_top_domains_and_neighbours_share_one():
    story = Story(gang(6, preferred="rack"), nodes=cluster(b1x=1, a2x=1, b1y=2, a1x=2, c1x=1))
    assert hosts(story) == ["a1x", "a1x", "a2x", "b1x", "b1y", "b1y"]


def test_a_node_without_a_label_of_the_levels_is_not_used():
    bare = [{"name": "bare", "resources": {"cpu": 8}, "labels": {"block": "a"}}]
    story = Story(gang(2, preferred="rack"), nodes=bare)
    assert story["gang"].message == "fits no node of pool default: it needs the label rack"


def test_a_gang_waits_for_its_required_rack_but_not_for_a_preferred_one():
    nodes = cluster(a1x=1, a1y=1, a2x=1, a2y=1)
    busy = on("a1x", "one", 0, 100), on("a2x", "two", 0, 50)
    required = Story(*busy, gang(2, 1, required="rack"), order("explain", "gang", 2), nodes=nodes)
    assert (required.starts("gang"), hosts(required)) == ([50, 50], ["a2x", "a2y"])
    (explained,) = required.of_type("explained")
    note = "there is room for 1 of the gang's 2 attempts on nodes with one value of rack"
    assert note in explained["explanation"]["nodes"]["notes"]
    assert Story(*busy, gang(2, 1, preferred="rack"), nodes=nodes).starts("gang") == [1, 1]


def test_one_rack_is_reserved_and_short_jobs_fill_it_meanwhile():
    nodes = cluster(a1x=1, a1y=1, a2x=1, a2y=1)
    busy = on("a1x", "one", 0, 60, timeout=60), on("a2x", "two", 0, 9000, timeout=9000)
    story = Story(
        *busy,
        gang(2, 1, required="rack"),
        submit("long", 2, 5000, completions=2, timeout=5000),
        submit("short", 3, 5, timeout=5, stop_grace=1),
        nodes=nodes,
    )
    assert (story.starts("gang"), hosts(story)) == ([60, 60], ["a1x", "a1y"])
    assert (story.starts("long")[0], hosts(story, "long")[0]) == (2, "a2y")
    assert (story.starts("short"), hosts(story, "short")) == ([3], ["a1y"])


@pytest.mark.parametrize("level", ["required", "preferred"])
@pytest.mark.parametrize("quota", [None, 4], ids=["for nodes", "for quota"])
def test_the_victims_are_of_one_rack_though_others_have_run_for_less(level, quota):
    names = ["a1x", "a2x", "a1y", "a2y"]
    story = Story(
        queue("default", cpu=quota, preemption={"within_queue": "lower_priority"}),
        *(on(name, name, 1 + number, 1000) for number, name in enumerate(names)),
        gang(2, 100, priority=1, **{level: "rack"}),
        nodes=cluster(**dict.fromkeys(names, 1)),
    )
    assert story.starts("gang") == [100, 100]
    assert story.preempted() == hosts(story)
    assert hosts(story) in (["a1x", "a1y"], ["a2x", "a2y"])


def test_nobody_is_preempted_if_no_rack_could_be_cleared():
    story = Story(
        queue("default", preemption={"within_queue": "lower_priority"}),
        *(on(name, name, 0, 100) for name in ("a1x", "a2x")),
        *(on(name, name, 0, 100, preemptible=False) for name in ("a1y", "a2y")),
        gang(2, 1, priority=1, required="rack"),
        nodes=cluster(a1x=1, a1y=1, a2x=1, a2y=1),
    )
    assert (story.preempted(), story.starts("gang")) == ([], [100, 100])


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"gang": False}, "needs gang: true"),
        ({"gang_label": "rack"}, "does not go with topology"),
        ({"topology": {"levels": ["rack"], "required": "rak"}}, "did you mean 'rack'"),
        ({"topology": {"levels": ["rack", "rack"]}}, "rack is listed twice"),
        ({"topology": {"levels": LEVELS, "required": "host", "preferred": "rack"}}, "is wider"),
    ],
)
def test_a_topology_that_makes_no_sense_is_refused(fields, cause):
    job = {"command": "x", "gang": True, "completions": 2, "topology": {"levels": LEVELS}}
    with pytest.raises(ValidationError, match=cause):
        Job.model_validate(job | fields)
