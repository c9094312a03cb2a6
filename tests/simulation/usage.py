"""Usage, counted again from the leases and the events, to compare with the scheduler's meters."""

import json
from collections import Counter
from datetime import datetime

import pytest

from klamm_schemas.topics import EVENTS, PLACEMENTS, USAGE


class UsageRecount:
    def __init__(self, bus):
        self.placements, self.ends_ms, self.readings = {}, {}, {}
        bus.listen(PLACEMENTS, self._placement)
        bus.listen(EVENTS, self._event)
        bus.listen(USAGE, self._usage)

    def _placement(self, key, value):
        if value and (placement := json.loads(value)).get("metered_queue"):
            uid, index, number, pool, _ = key.decode().split("/")
            self.placements[uid, int(index), int(number)] = pool, placement

    def _event(self, key, value):
        if (event := json.loads(value))["type"] == "attempt_ended":
            at_ms = round(1000 * datetime.fromisoformat(event["ended_at"]).timestamp())
            self.ends_ms[event["uid"], event["index"], event["number"]] = at_ms

    def _usage(self, key, value):
        usage = json.loads(value)
        key, reading = (usage["queue"], usage["pool"], usage["hour"]), usage["reading"]
        assert reading["revision"] > self.readings.get(key, {"revision": 0})["revision"]
        self.readings[key] = reading

    def check(self):
        expected, metered = Counter(), Counter()
        for attempt, (pool, placement) in self.placements.items():
            held_ms = max(0, self.ends_ms[attempt] - placement["leased_at_ms"])
            for name, milli in placement["resources_milli"]:
                for user in {None, placement["metered_user"]}:
                    expected[placement["metered_queue"], pool, user, name] += milli * held_ms / 1e6
        for (queue, pool, _), reading in self.readings.items():
            for user, amounts in {None: reading["resource_seconds"], **reading["by_user"]}.items():
                for name, seconds in amounts.items():
                    metered[queue, pool, user, name] += seconds
        assert expected
        assert dict(metered) == pytest.approx(dict(+expected))
