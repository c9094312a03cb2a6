"""The commands that need no cluster, and what the others say without one."""

from pathlib import Path

import pytest

from tests.support.command import klamm, klamm_json

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_simulate_plays_the_example_the_same_way_each_time():
    played = klamm_json("simulate", EXAMPLES / "scenario.yaml")
    sweep, too_big = played["jobs"]
    assert (sweep["state"], sweep["completed_indexes"], sweep["failed"]) == ("succeeded", "0-39", 1)
    assert sweep["attempts"][0]["started_at"] == "2026-01-01T00:00:01.000Z"
    assert (too_big["state"], too_big["reason"]) == ("queued", "NoNodeFits")
    assert klamm_json("simulate", EXAMPLES / "scenario.yaml") == played


def test_a_fault_deep_in_a_scenario_is_located():
    scenario = "steps:\n- command:\n    type: submit\n    job: {id: a, comand: x}"
    done = klamm("simulate", "-", input=scenario, expect=2)
    assert "-:4: steps[0].command.job.comand: unknown field" in done.stderr


def test_validate_counts_what_it_found():
    done = klamm("validate", EXAMPLES / "hello.yaml", EXAMPLES / "queues.yaml")
    assert done.stdout == "valid: 1 job, 2 queues\n"


@pytest.mark.parametrize(
    ("arguments", "env", "exit_code", "message"),
    [
        (["list"], {}, 1, "start one with `klamm up`"),
        (["list"], {"KLAMM_GATEWAY": "ftp://127.0.0.1", "KLAMM_TOKEN": "t"}, 2, "write http://"),
        (["list"], {"KLAMM_GATEWAY": "127.0.0.1:x", "KLAMM_TOKEN": "t"}, 2, "is not valid"),
        (["usage", "--since", "31/01/2026"], {}, 2, "is not a day; write 2026-01-31"),
        (["run"], {}, 2, "give either files, or a command after --"),
        (["up", "--scale", "schedular=2"], {}, 2, "did you mean 'scheduler'?"),
        (["up", "--scale", "scheduler=many"], {}, 2, "write scheduler=N"),
        (["up"], {"KAFKA_HOME": "/nowhere"}, 1, "/nowhere/libs holds no Kafka 4"),
        (["serve", "gateway"], {}, 2, "KLAMM_TOKEN must be set"),
        (
            ["serve", "deduper"],
            {"KLAMM_PARTITIONS": "0"},
            2,
            "KLAMM_PARTITIONS: must be at least 1",
        ),
    ],
)
def test_a_mistake_gets_advice(tmp_path, arguments, env, exit_code, message):
    assert message in klamm(*arguments, env={"KLAMM_DIR": tmp_path, **env}, expect=exit_code).stderr
