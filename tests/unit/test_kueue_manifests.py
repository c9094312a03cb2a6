from pathlib import Path

import pytest
import yaml

from klamm.errors import BadInputError
from klamm.files.jobs import read_files
from klamm_schemas.queue import Alias, Cohort, Flavor, Queue
from tests.support.stories import Story, submit

EXAMPLE = Path(__file__).parents[2] / "examples" / "kueue.yaml"


def manifest(kind, version="v1beta2", metadata=None, **spec):
    metadata = {"name": "x"} | (metadata or {})
    return {
        "apiVersion": f"kueue.x-k8s.io/{version}",
        "kind": kind,
        "metadata": metadata,
        "spec": spec,
    }


def group(*flavors, **limits):
    resources = [{"name": "nvidia.com/gpu", "nominalQuota": "8", **limits}]
    listed = [{"name": name, "resources": resources} for name in flavors]
    return {"coveredResources": ["nvidia.com/gpu"], "flavors": listed}


@pytest.fixture
def read(tmp_path):
    def read(data):
        (tmp_path / "f.yaml").write_text(yaml.safe_dump(data))
        (definition,) = read_files([str(tmp_path / "f.yaml")]).definitions
        return definition

    return read


@pytest.mark.parametrize(
    ("version", "cohort", "stop"),
    [("v1beta1", "cohort", "Preempt"), ("v1beta2", "cohortName", "MayStopSearch")],
)
def test_a_cluster_queue_as_the_server_lists_it(read, version, cohort, stop):
    item = manifest(
        "ClusterQueue",
        version,
        {
            "uid": "1",
            "finalizers": ["kueue.x-k8s.io/resource-in-use"],
            "annotations": {"klamm/pool": "p"},
        },
        namespaceSelector={},
        queueingStrategy="StrictFIFO",
        stopPolicy="HoldAndDrain",
        fairSharing={"weight": "750m"},
        flavorFungibility={"whenCanBorrow": "TryNextFlavor", "whenCanPreempt": stop},
        preemption={
            "withinClusterQueue": "LowerOrNewerEqualPriority",
            "reclaimWithinCohort": "Any",
            "borrowWithinCohort": {"policy": "LowerPriority", "maxPriorityThreshold": 7},
        },
        resourceGroups=[group("a100", "t4", borrowingLimit=2, lendingLimit=1)],
        **{cohort: "lab"},
    )
    quota = {"gpu": {"nominal": 8, "borrowing_limit": 2, "lending_limit": 1}}
    listed = {
        "apiVersion": "v1",
        "kind": "List",
        "items": [item | {"status": {"pendingWorkloads": 0}}],
    }
    assert read(listed) == Queue(
        name="x",
        cohort="lab",
        pool="p",
        weight=0.75,
        strategy="strict_fifo",
        stop_policy="hold_and_drain",
        when_can_borrow="try_next_flavor",
        when_can_preempt="preempt",
        flavors=[{"name": name, "quota": quota} for name in ("a100", "t4")],
        preemption={
            "within_queue": "lower_or_newer_equal_priority",
            "reclaim_within_cohort": "any",
            "borrow_within_cohort": {"policy": "lower_priority", "max_priority_threshold": 7},
        },
    )


def test_the_other_kinds(read):
    assert read(manifest("Cohort", parentName="org", resourceGroups=[group("t4")])) == Cohort(
        name="x", parent="org", flavors=[{"name": "t4", "quota": {"gpu": {"nominal": 8}}}]
    )
    local = manifest(
        "LocalQueue", metadata={"namespace": "team"}, clusterQueue="q", stopPolicy="None"
    )
    assert read(local) == Alias(name="team.x", queue="q")
    taint = {"key": "spot", "value": "true", "effect": "NoSchedule"}
    flavor = manifest(
        "ResourceFlavor", nodeLabels={"a": "b"}, nodeTaints=[taint], tolerations=[taint]
    )
    assert read(flavor) == Flavor(
        name="x", node_labels={"a": "b"}, node_taints=[taint], tolerations=[taint]
    )


@pytest.mark.parametrize(
    ("data", "error"),
    [
        (manifest("ClusterQueue", admissionChecks=["a"]), "spec.admissionChecks: changes which"),
        (
            manifest("ClusterQueue", namespaceSelector={"matchLabels": {"a": "b"}}),
            "spec.namespaceSelector.matchLabels.a: ",
        ),
        (manifest("ClusterQueue", cohort="lab"), "spec.cohort: is called cohortName in"),
        (manifest("ClusterQueue", cohortName="a b"), "spec.cohortName: 'a b' is not a valid name"),
        (manifest("ClusterQueue", queueingStratgy="x"), "did you mean 'queueingStrategy'?"),
        (manifest("ClusterQueue", "v2"), "apiVersion: must be"),
        (
            manifest("ClusterQueue", resourceGroups=[group("a", borrowingLimit=1)]),
            "resourceGroups[0].flavors[0].resources[0].borrowingLimit: means nothing without",
        ),
        (
            manifest("ClusterQueue", resourceGroups=[group("a"), group("b")]),
            "resourceGroups[1].coveredResources: nvidia.com/gpu is covered by an earlier group",
        ),
        (manifest("Cohort", fairSharing={"weight": "2E"}), "spec.fairSharing.weight: must be at"),
        (manifest("LocalQueue", clusterQueue="q", stopPolicy="Hold"), "spec.stopPolicy: "),
        (
            manifest("Topology", levels=[{"nodeLabel": "a"}] * 2),
            "spec.levels[1]: a is listed twice",
        ),
        (manifest("AdmissionCheck"), "Klamm cannot honour AdmissionCheck"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(read, data, error):
    with pytest.raises(BadInputError) as refusal:
        read(data)
    assert error in str(refusal.value)


@pytest.mark.parametrize(
    ("spec", "weight"), [({}, None), ({"fairSharing": {"weight": "750m"}}, 0.75)]
)
def test_a_cohort_has_its_weight(read, spec, weight):
    assert read(manifest("Cohort", **spec)).weight == weight


def test_manifests_work_in_commands_too():
    kinds = {"ResourceFlavor": "flavor", "ClusterQueue": "queue", "LocalQueue": "alias"}
    commands = [
        {"command": {"type": f"apply_{kinds[data['kind']]}", kinds[data["kind"]]: data}}
        for data in yaml.safe_load_all(EXAMPLE.read_text())
    ]
    story = Story(*commands, submit("a", queue="user-queue", completions=10))
    assert (story["a"].queue, story.starts("a")) == ("vision", [0] * 9 + [1])
