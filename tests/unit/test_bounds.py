"""Jobs that are small as written, and would be huge when they run."""

from types import SimpleNamespace

import pytest

from klamm.executor.dispatcher import Dispatcher
from klamm.executor.driver import Task
from klamm.executor.drivers.common.environment import arguments, variables
from klamm_schemas.forms import describe
from klamm_schemas.job import Job
from klamm_schemas.private.leases import AttemptId, Present
from klamm_schemas.private.spec import Launch
from tests.support.stories import Story, order, submit

LARGE = "x" * 100_000
MOST_LABELS = {f"{number:0256}": "v" * 256 for number in range(64)}


def refusal(**job):
    try:
        Job.model_validate({"command": ["x"], **job})
    except ValueError as error:
        return describe(error)
    return None


@pytest.mark.parametrize(
    ("job", "field"),
    [
        ({"command": ["x", "$(A)" * 21], "env": {"A": LARGE}}, "command"),
        ({"command": ["$(A)"] * 21, "matrix": {"A": ["", LARGE]}}, "command"),
        ({"command": None, "image": "i", "args": ["$(A)"] * 21, "env": {"A": LARGE}}, "args"),
        ({"id": "a" * 200, "templated": True, "env": {"A": "$(KLAMM_JOB_ID)" * 11_000}}, "env"),
    ],
    ids=["env", "matrix", "args", "template"],
)
def test_a_job_that_expands_past_the_limit_is_refused(job, field):
    assert refusal(**job).startswith(f"{field}: its $(NAME) references expand to more than 2097152")


@pytest.mark.parametrize("command", [["$(A)"] * 20, ["$$(A)"] * 1000, "$(A)" * 1000], ids=len)
def test_only_what_is_expanded_counts(command):
    assert refusal(command=command, env={"A": LARGE}) is None


@pytest.mark.parametrize("image", [None, "image"])
def test_such_a_job_that_was_accepted_earlier_fails_on_its_node(image):
    ends, dispatcher = (
        [],
        Dispatcher(
            SimpleNamespace(launch=lambda task: arguments(task.launch, variables(task))),
            SimpleNamespace(launch=pytest.fail),
            None,
        ),
    )
    dispatcher._observer = SimpleNamespace(ended=ends.append)
    launch = Launch(command=["$(A)"] * 1000, image=image, env={"A": LARGE})
    dispatcher.launch(Task(Present(AttemptId("u", 0, 1), "n", ()), "a", launch))
    assert [(end.state, end.exit_code, "expand to more" in end.message) for end in ends] == [
        ("failed", 126, True)
    ]


@pytest.mark.parametrize("width", [{"gang": True}, {"parallelism": 50_000}])
def test_the_most_labels_are_refused_for_the_most_attempts_at_once(width):
    assert refusal(labels=MOST_LABELS, completions=10_000, **width) == (
        "labels: 33153 bytes of labels are copied to the events of 10000 attempts at once; "
        "the limit for so many is 3355 bytes"
    )


def test_the_most_labels_go_with_the_default_parallelism_and_an_update_cannot_pass_the_limit():
    story = Story(
        submit("a", labels=MOST_LABELS, completions=10**6, suspend=True),
        order("update", "a", 1, parallelism=2000),
        order("update", "a", 2, parallelism=1010),
    )
    assert ["2000 attempts at once" in message for message in story.refusals()] == [True]
    assert len(story.of_type("updated")) == 1
