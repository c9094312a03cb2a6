"""Usage, counted again from the leases and the events, to compare with the scheduler's meters."""

import json
from collections import Counter
from datetime import datetime

from klamm_schemas.topics import EVENTS, PLACEMENTS, REPORTS, USAGE


class UsageRecount:
    def __init__(self, world):
        bus, self.timeline = world.bus, world.timeline
        self.handed_over, self.standbys, self.removed_at_ms = set(), set(), {}
        bus.listen(REPORTS, self._report)
        self.placements, self.ends_ms, self.readings = {}, {}, {}
        bus.listen(PLACEMENTS, self._placement)
        bus.listen(EVENTS, self._event)
        bus.listen(USAGE, self._usage)

    def _report(self, key, value):
        ends = json.loads(value)["ends"]
        self.handed_over |= {tuple(end["attempt"]) for end in ends if end["successor"]}

    def _placement(self, key, value):
        if key.startswith(b"~") or key.count(b"/") != 4:
            return
        uid, index, number, pool, _ = key.decode().split("/")
        attempt = uid, int(index), int(number)
        if value is None:
            self.removed_at_ms[attempt] = self.timeline.now_ms
        elif (placement := json.loads(value))["is_standby"]:
            self.standbys.add(attempt)
        elif placement.get("metered_queue"):
            self.placements[attempt] = pool, placement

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
        """An attempt that left its room to a standby counts until the scheduler hears of that.
        A standby may too, since it started before it was counted."""
        late = (self.handed_over | self.standbys) & self.placements.keys()
        heard = {each: self.removed_at_ms[each] for each in late}
        least, most = self._recount(self.ends_ms), self._recount(self.ends_ms | heard)
        metered = Counter()
        for (queue, pool, _), reading in self.readings.items():
            for user, amounts in {None: reading["resource_seconds"], **reading["by_user"]}.items():
                for name, seconds in amounts.items():
                    metered[queue, pool, user, name] += seconds
        assert least
        for key in most.keys() | metered.keys():
            assert least[key] - 1e-6 <= metered[key] <= most[key] + 1e-6, key

    def _recount(self, ends_ms):
        seconds = Counter()
        for attempt, (pool, placement) in self.placements.items():
            held_ms = max(0, ends_ms[attempt] - placement["leased_at_ms"])
            for name, milli in placement["resources_milli"]:
                for user in {None, placement["metered_user"]}:
                    seconds[placement["metered_queue"], pool, user, name] += milli * held_ms / 1e6
        return seconds
