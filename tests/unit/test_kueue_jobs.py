"""A Job with Kueue's labels and annotations means here what it means there."""

import pytest
from pydantic import ValidationError

from klamm.deduper.normalize import digest_of
from klamm_schemas.forms import describe
from klamm_schemas.reading import from_kueue, read_job
from tests.support.manifests import manifest, on_kafka
from tests.support.stories import Story, define, nodes, order, queue, submit

K = "kueue.x-k8s.io/"


def kueue_job(labels=None, annotations=None, of_pods=None, cpu=1, pod=None, **spec):
    def prefixed(pairs):
        return {K + name: value for name, value in (pairs or {}).items()}

    labels = prefixed({"queue-name": "default", **(labels or {})})
    metadata = {"name": "k", "labels": labels, "annotations": prefixed(annotations)}
    made = manifest({"resources": {"requests": {"cpu": cpu}}}, pod, metadata, suspend=True, **spec)
    made["spec"]["template"]["metadata"] = {"annotations": prefixed(of_pods)}
    return made


def sent(job, at=10, duration=100):
    return {"at": at, "duration": duration, "command": {"type": "submit", "job": job}}


def kueue(kind, name, **fields):
    return {"apiVersion": f"{K}v1beta2", "kind": kind, "metadata": {"name": name}, **fields}


def applied(data, at=0):
    kind = from_kueue(data).type
    return {"at": at, "command": {"type": f"apply_{kind}", kind: data}}


@pytest.mark.parametrize(
    ("annotations", "free", "starts"),
    [
        ({}, 3, [1000] * 4),
        ({"job-min-parallelism": "2"}, 1, [1000] * 4),
        ({"job-min-parallelism": "2"}, 2, [10, 10, 110, 110]),
    ],
)
def test_its_pods_are_admitted_all_or_none_unless_it_names_a_minimum(annotations, free, starts):
    story = Story(
        queue("default", cpu=4),
        submit("busy", 0, 1000, resources={"cpu": 4 - free}),
        sent(kueue_job(annotations=annotations, completions=4, parallelism=4)),
    )
    assert story.starts("k") == starts


@pytest.mark.parametrize("short_of", ["quota", "nodes"])
def test_a_preemption_stops_all_its_pods_and_its_deadline(short_of):
    quota = 4 if short_of == "quota" else None
    story = Story(
        queue("default", cpu=quota, preemption={"within_queue": "lower_priority"}),
        sent(kueue_job(completions=4, parallelism=4, activeDeadlineSeconds=400), 0, 300),
        submit("urgent", 60, 900, priority=5),
        nodes=nodes(cpu=64 if quota else 4),
    )
    assert (sorted(story.starts("k")), story["k"].state) == ([0] * 4 + [960] * 4, "succeeded")


def test_the_time_before_a_preemption_still_counts():
    story = Story(
        queue("default", cpu=1, preemption={"within_queue": "lower_priority"}),
        sent(kueue_job({"max-exec-time-seconds": "350"}), 0, 300),
        submit("urgent", 60, 900, priority=5),
    )
    assert (story.starts("k"), story["k"].reason) == ([0, 960], "DeadlineExceeded")


def test_a_priority_class_gives_the_priority_and_is_waited_for():
    job = sent(kueue_job({"priority-class": "urgent"}))
    assert Story(job)["k"].reason == "PriorityClassNotFound"
    story = Story(job, applied(kueue("WorkloadPriorityClass", "urgent", value=500), 50))
    assert (story.starts("k"), story["k"].priority) == ([50], 500)
    assert Story(job, order("update", "k", 20, priority=3)).starts("k") == [20]


def test_a_queue_takes_only_the_namespaces_that_it_selects():
    def only(namespace, at):
        selector = {"matchLabels": {"kubernetes.io/metadata.name": namespace}}
        return applied(kueue("ClusterQueue", "q", spec={"namespaceSelector": selector}), at)

    jobs = [submit(name, 1, queue="q", namespace=name) for name in ("blue", "red", "green")]
    story = Story(only("blue", 0), *jobs, only("red", 50))
    assert (story.starts("blue"), story.starts("red")) == ([1], [50])
    assert story["green"].reason == "NamespaceNotAllowed"


@pytest.mark.parametrize(("topology", "start"), [(None, 10), ("room", 1000)])
def test_a_flavors_topology_tells_racks_of_one_name_apart(topology, start):
    levels = [{"nodeLabel": "block"}, {"nodeLabel": "rack"}]
    story = Story(
        applied(kueue("Topology", "room", spec={"levels": levels})),
        applied(kueue("ResourceFlavor", "f", spec={"topologyName": topology})),
        define("queue", "default", flavors=[{"name": "f", "quota": {"cpu": {"nominal": 9}}}]),
        submit("busy", 1, 999, node_selector={"block": "a"}),
        sent(kueue_job(of_pods={"podset-required-topology": "rack"}, completions=2, parallelism=2)),
        nodes=nodes(2, "a", {"block": "a", "rack": "1"}, cpu=1)
        + nodes(1, "b", {"block": "b", "rack": "1"}, cpu=1),
    )
    assert story.starts("k") == [start] * 2


def test_all_the_containers_of_a_pod_count():
    def asking(name, cpu, **more):
        return {"name": name, "image": "i", "resources": {"limits": {"cpu": cpu}}, **more}

    def cpus(*containers, init=()):
        pod = {"containers": list(containers), "initContainers": list(init)}
        return read_job(manifest(pod=pod)).resources["cpu"]

    assert cpus(asking("a", 1), asking("b", 2), init=[asking("s", 8, restartPolicy="Always")]) == 11
    assert (
        cpus(asking("a", 1), init=[asking("i", 4)]),
        cpus(asking("a", 5), init=[asking("i", 4)]),
    ) == (4, 5)


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        (kueue_job({"prebuilt-workload-name": "w"}), "prebuilt-workload-name: changes what"),
        (kueue_job({"max-exec-time-seconds": "soon"}), "seconds: must be a whole number"),
        (kueue_job(of_pods={"podset-slice-size": "2"}), "podset-slice-size: changes what"),
        (kueue_job(annotations={"podset-required-topology": "r"}), "belongs in spec.template"),
        (kueue_job(annotations={"job-min-parallelism": "2"}), "more than the parallelism of 1"),
        (kueue_job(of_pods={"podset-preferred-topology": "r"}, completions=2), "makes the pods a"),
        (
            kueue_job(
                annotations={
                    "job-min-parallelism": "1",
                    "job-completions-equal-parallelism": "true",
                }
            ),
            "would lower completions",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_key_that_cannot_be_honoured_is_refused_by_name(job, cause):
    with pytest.raises(ValidationError) as caught:
        read_job(job)
    assert cause in describe(caught.value)


def test_one_that_the_first_release_stored_is_a_plain_duplicate():
    job = kueue_job(completions=4, parallelism=4)
    stored = read_job(job).as_data()
    del stored["min_parallelism"], stored["on_preemption"]
    assert digest_of(on_kafka(job)) == digest_of(on_kafka(stored))


def test_its_deadline_also_stands_still_while_it_has_yielded_all_its_slots():
    story = Story(
        queue("default", cpu=4),
        sent(kueue_job(completions=8, parallelism=4, activeDeadlineSeconds=400), 0, 100),
        submit("urgent", 50, 5000, priority=1),
        order("suspend", "k", 200),
        order("resume", "k", 210),
    )
    assert (max(story.starts("k")), story["k"].state) == (5100, "succeeded")
