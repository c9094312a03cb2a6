"""`stop_after_disconnect` with real processes, and executors that are frozen, dead or cut off."""

import signal
from contextlib import contextmanager

import pytest

from klamm.local.names import SERVICES
from tests.support.deployment import Deployment
from tests.support.relay import relay
from tests.support.waiting import is_running, lines_of, wait_until

pytestmark = pytest.mark.slow

# The lock is free again only when every process of its holder is gone. The first attempt ignores
# SIGTERM, so it lives as long as it possibly can.
SCRIPT = """
exec 9> "$DIR/lock-$KLAMM_INDEX"
flock --nonblock 9 || { echo "$KLAMM_INDEX" >> "$DIR/overlaps"; exit 1; }
[ "$KLAMM_ATTEMPT" = 1 ] || exit 0
trap '' TERM
echo "about to be lost"
sleep 300
"""


@pytest.fixture(scope="module")
def control(servers, tmp_path_factory):
    """Every service but the executors."""
    with Deployment(servers, tmp_path_factory.mktemp("lost"), node_timeout="4s") as deployment:
        yield deployment.start(*(name for name in SERVICES if name != "executor"))


@contextmanager
def frozen(executor, wire):
    executor.process.send_signal(signal.SIGSTOP)
    yield
    executor.process.send_signal(signal.SIGCONT)


@contextmanager
def killed(executor, wire):
    executor.kill()
    yield
    executor.start()


@contextmanager
def cut_off(executor, wire):
    wire.is_open = False
    yield
    wire.is_open = True


@pytest.mark.parametrize("fault", [frozen, killed, cut_off])
def test_lost_attempts_have_their_own_follow_ups_and_never_overlap_them(control, fault, tmp_path):
    name, outsider = fault.__name__, control.outsider
    with relay(control.servers.kafka) as wire:
        victim = control.spawn("executor", pool=name, kafka=wire.address).wait_until_ready()
        control.add_pool(name)
        job = {"id": name, "queue": name, "command": SCRIPT, "env": {"DIR": str(tmp_path)}}
        outsider.submit(job | {"completions": 3, "stop_after_disconnect": 4, "stop_grace": 3})
        outsider.expect("attempt_started", 3, job_id=name)
        spare = control.spawn("executor", pool=name).wait_until_ready()

        with fault(victim, wire):
            lost = outsider.expect("attempt_ended", 3, job_id=name, state="lost")
            follow_ups = outsider.expect("follow_up_scheduled", 3, job_id=name)
            # Its follow-ups must outlive the rescheduler, and fire once.
            control["rescheduler"].kill()
            control["rescheduler"].start()
            (finished,) = outsider.expect("finished", job_id=name)
            assert control.klamm("logs", name, "--attempt", 1).stdout == "about to be lost\n"
        victim.wait_until_ready()
        wait_until(lambda: "lost" not in control.klamm("node", "list").stdout, "the node to return")
        victim.stop()
        spare.stop()

    assert lines_of(tmp_path / "overlaps") == []
    assert (finished["state"], finished["succeeded"], finished["failed"]) == ("succeeded", 3, 0)
    pointers = {event["index"]: event["follow_up_id"] for event in lost}
    assert pointers == {event["index"]: event["follow_up_id"] for event in follow_ups}
    assert len(set(pointers.values())) == 3
    assert len(control.klamm_json("status", name)["attempts"]) == 6


def test_without_it_the_replacement_starts_at_once_and_the_original_is_stopped_on_return(control):
    pids, outsider = control.folder / "pids", control.outsider
    victim = control.spawn("executor").wait_until_ready()
    outsider.submit({"id": "plain", "command": f"echo $$ >> {pids}; exec sleep 300"})
    outsider.expect("attempt_started", job_id="plain")
    spare = control.spawn("executor").wait_until_ready()
    with frozen(victim, None):
        wait_until(lambda: len(lines_of(pids)) == 2, "the replacement")
        original, replacement = map(int, lines_of(pids))
        assert is_running(original)
    wait_until(lambda: not is_running(original), "the original to be stopped")
    assert is_running(replacement)

    drained = spare.env["KLAMM_NODE_NAME"]
    assert control.klamm("node", "drain", drained).stdout == f"node {drained} draining\n"
    outsider.expect("attempt_started", job_id="plain", number=3, node=victim.env["KLAMM_NODE_NAME"])
    assert not is_running(replacement)
    nodes = {node["name"]: node["state"] for node in control.klamm_json("node", "list")["nodes"]}
    assert nodes[drained] == "cordoned"
    control.klamm("cancel", "plain")
    victim.stop()
    spare.stop()


def test_a_lease_that_a_node_cannot_start_is_returned_at_no_cost(control):
    outsider, sick = control.outsider, control.spawn("executor", pool="sick").wait_until_ready()
    (home,) = control.folder.glob(f"executors/*-{sick.env['KLAMM_NODE_NAME']}")
    (home / "scratch").touch()
    control.add_pool("sick")
    outsider.submit({"id": "returned", "queue": "sick", "command": "true"})
    (returned,) = outsider.expect("attempt_ended", job_id="returned")
    assert (returned["state"], "no scratch space" in returned["message"]) == ("lost", True)
    wait_until(
        lambda: "0 runs again in" in control.klamm("status", "returned").stdout, "a follow-up"
    )
    (home / "scratch").unlink()
    assert control.klamm_json("wait", "returned")["jobs"][0]["failed"] == 0
