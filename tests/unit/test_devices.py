"""GPUs, taints, and how attempts are packed."""

from random import Random

from benchmarks.packing import pack
from klamm.scheduler.state.recent_shapes import RecentShapes
from klamm_schemas.private.leases import NodeSpec
from tests.support.stories import Story, nodes, submit


def gpus(job_id, amount, at=0, **fields):
    return submit(job_id, at, 10, resources={"gpu": amount} | fields.pop("resources", {}), **fields)


def test_a_fraction_must_fit_on_one_device_and_a_whole_one_must_be_idle():
    story = Story(
        gpus("shares", 0.6, completions=2),
        gpus("large", 0.5, at=1, priority=-1),
        gpus("small", 0.4, at=1),
        nodes=nodes(cpu=8, gpu=2),
    )
    assert (story.starts("small"), story.starts("large")) == ([1], [10])


def test_a_taint_keeps_off_the_jobs_that_do_not_tolerate_it():
    tolerations = {
        "exact": ["team=a:NoSchedule"],
        "any-value": [{"key": "team", "operator": "Exists"}],
        "anything": [{"operator": "Exists"}],
        "other-value": ["team=b"],
        "other-effect": ["team=a:NoExecute"],
    }
    steps = (submit(name, tolerations=listed) for name, listed in tolerations.items())
    story = Story(*steps, nodes=nodes(cpu=8, taints="team=a"))
    assert [job.state for job in story.jobs] == ["succeeded"] * 3 + ["queued"] * 2
    assert story["other-value"].message.endswith("it needs a toleration of team=a:NoSchedule")


def test_a_node_that_prefers_no_attempts_gets_them_last():
    shy = nodes(name="shy", cpu=1, taints=["old:PreferNoSchedule"])
    story = Story(submit("a", completions=3), nodes=shy + nodes(cpu=2))
    assert [attempt.node for attempt in story["a"].attempts] == ["n-0", "n-0", "shy-0"]


def test_an_attempt_does_not_take_the_cpus_that_a_gpu_needs_to_be_of_use():
    story = Story(
        gpus("typical", 1, resources={"cpu": 4}),
        submit("plain", at=20, resources={"cpu": 4}),
        nodes=nodes(name="lean", cpu=4, gpu=1) + nodes(name="rich", cpu=12, gpu=2),
    )
    assert story["plain"].attempts[0].node == "rich-0"


def test_more_of_the_gpus_are_allocated_than_by_best_fit(monkeypatch):
    cluster = [NodeSpec(f"n-{n}", (("cpu", 16_000 << n % 3), ("gpu", 4000))) for n in range(45)]
    shapes = [(2000, 300), (4000, 450), (4000, 800), (4000, 1000), (12_000, 1000), (16_000, 2000)]
    pods = [(("cpu", cpu), ("gpu", gpu)) for cpu, gpu in shapes] + [(("cpu", 8000),)]

    def allocated():
        return sum(pack(cluster, pods * 20, Random(n))["gpu_allocated"] for n in range(3))

    ours = allocated()
    monkeypatch.setattr(RecentShapes, "note", lambda self, resources: None)
    assert ours > allocated() + 3 * 0.01
