"""What the tests ask of several instances at once."""

import json

from tests.support.waiting import lines_of


def all_ready(instances):
    instances = list(instances)
    for instance in instances:
        instance.wait_until_ready()
    return instances


def stop_all(instances):
    """Each must exit with 0, which one that has crashed before does not."""
    instances = list(instances)
    for instance in instances:
        assert instance.process.poll() is None, instance.log.read_text()
        instance.process.terminate()
    for instance in instances:
        assert instance.process.wait(90) == 0, instance.log.read_text()


def assert_no_faults(deployment):
    """Accounting starts itself anew after a crash, and a service goes on after a dead letter."""
    faults = [
        f"{instance.label}: {line}"
        for instance in deployment.instances
        for line in lines_of(instance.log)
        if _is_fault(line)
    ]
    assert not faults, "\n".join(faults)
    assert deployment.outsider.read("dead-letters") == []


def _is_fault(line):
    if not line.startswith("{"):
        return line.startswith(("Traceback", "error:"))
    entry = json.loads(line)
    return entry["event"] == "starting Faust anew" or "cannot be read" in line
