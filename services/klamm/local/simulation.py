"""Plays a scenario: the real cores and executors' agents, in virtual time.

Nothing ticks. Time jumps to whatever happens next, and heartbeats are sent only at the moments
when the scheduler would miss them, so a week costs no more than a second.
"""

import json
from collections import Counter
from functools import partial
from random import Random
from typing import Any, get_args

from msgspec import convert

from klamm.executor.agent import Agent
from klamm.executor.driver import Task
from klamm.executor.labels import standard_labels
from klamm.local.cores import cores
from klamm.local.links import MemoryLinks
from klamm.local.scripted import START_MS, ScriptedDriver, ScriptedOutcome, Timeline
from klamm.model.numbers import earliest
from klamm.runtime.core import Clock
from klamm.runtime.memory import MemoryBus
from klamm.scheduler.core import DEFAULT_NODE_TIMEOUT_MS
from klamm.view.memory import MemoryView
from klamm_schemas.commands import Apply, ApplySchedule, DeleteDefinition, key_of
from klamm_schemas.durations import format_duration, to_ms
from klamm_schemas.explanation import Explanation
from klamm_schemas.labels import SCHEDULE_LABEL
from klamm_schemas.private.leases import NodeSpec
from klamm_schemas.private.spec import PROTOCOL, Feature
from klamm_schemas.quantities import to_amounts
from klamm_schemas.scenario import Scenario, ScriptedRun, Step
from klamm_schemas.taints import to_taints
from klamm_schemas.topics import COMMANDS

_REFUSALS = ("rejected", "not_found", "duplicate")
_FEATURES = tuple(feature for feature in get_args(Feature) if feature != "no-processes")


class Simulation:
    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self.timeline = Timeline()
        self.bus = MemoryBus(cores(), Random(0))
        self._links = MemoryLinks(self.bus)
        self.view = MemoryView(self.bus, self._on_event)
        self.refusals: list[str] = []
        """A message for each step whose command had no effect, and for each skipped run."""
        self.explanations: list[Explanation] = []
        self._is_defining = False
        self._agents: dict[str, Agent] = {}
        self._drivers: dict[str, ScriptedDriver] = {}
        self._launches: Counter[str] = Counter()
        self._outages: Counter[str] = Counter()
        self._steps_by_uid: dict[str, Step] = {}
        self._steps_by_schedule: dict[str, Step] = {}
        self._read_until_ms = START_MS

    def play(self) -> None:
        for group in self._scenario.nodes:
            for name in group.names:
                labels = standard_labels(name) | group.labels
                taints = to_taints(group.taints)
                node = NodeSpec(
                    name, to_amounts(group.resources), labels, _FEATURES, taints, protocol=PROTOCOL
                )
                self._add_node(group.pool, node)
        self._settle()
        for number, step in enumerate(self._scenario.steps):
            self.timeline.after(to_ms(step.at), partial(self._take, number, step))
        until = self._scenario.until
        self.play_until(None if until is None else START_MS + to_ms(until))

    def play_until(self, until_ms: int | None) -> None:
        """Goes on from where it has stopped."""
        while (next_ms := earliest(self.timeline.next_ms, self.bus.wake_at_ms())) is not None:
            if until_ms is not None and next_ms > until_ms:
                break
            self.timeline.advance(next_ms)
            self._settle()

    def _settle(self) -> None:
        clock = Clock(self.timeline.now_ms, START_MS, self._read_until_ms)
        while self._links.pump() | self.bus.step_all(clock):
            pass

    def _add_node(self, pool: str, node: NodeSpec) -> None:
        driver = ScriptedDriver(self.timeline, self._script)
        agent = driver.observer = Agent(
            pool, node.name, [node], driver, lambda: self.timeline.now_ms
        )
        self._agents[node.name] = agent
        self._drivers[agent.address] = driver
        self._links.attach(agent)

    def _take(self, number: int, step: Step) -> None:
        is_definition = isinstance(step.command, Apply | DeleteDefinition)
        if self._is_defining and not is_definition:
            # As a user would wait for `klamm apply` to return.
            self._settle()
        self._is_defining = is_definition
        if isinstance(step.command, ApplySchedule):
            self._steps_by_schedule[step.command.schedule.name] = step
        if step.command is not None:
            command = step.command.model_dump(mode="json", exclude_unset=True)
            value = json.dumps(command | {"request_id": str(number)}).encode()
            self.bus.produce(COMMANDS, key_of(step.command), value)
        elif step.disconnect is not None:
            agent = self._agents[step.disconnect]
            if not self._outages[agent.address]:
                self._links.report(agent)
                self._links.cut.add(agent.address)
                self._drivers[agent.address].renew(self.timeline.now_ms)
                self.timeline.after(DEFAULT_NODE_TIMEOUT_MS, self._send_heartbeats)
            self._outages[agent.address] += 1
            if step.outage is not None:
                self.timeline.after(to_ms(step.outage), partial(self._reconnect, agent))

    def _reconnect(self, agent: Agent) -> None:
        self._outages[agent.address] -= 1
        if not self._outages[agent.address]:
            self._links.cut.remove(agent.address)
            self._drivers[agent.address].renew(None)
            self._links.wake(agent.address)
            self._links.report(agent)

    def _send_heartbeats(self) -> None:
        for agent in self._agents.values():
            if agent.address not in self._links.cut:
                self._links.report(agent)
        self._read_until_ms = self.timeline.now_ms

    def _script(self, task: Task) -> ScriptedOutcome:
        uid, index, number = task.present.attempt
        step = self._steps_by_uid[uid]
        self._launches[uid] += 1
        runs = step.runs.get(index, [])
        if index not in step.runs:
            runs, number = step.runs.get("*", []), self._launches[uid]
        run = runs[number - 1] if number <= len(runs) else _PLAIN_RUN
        duration = step.duration if run.duration is None else run.duration
        memory = step.memory if run.memory is None else run.memory
        peak = None if memory is None else int(memory)
        return ScriptedOutcome(to_ms(duration), run.exit_code, peak, run.result, run.silent)

    def _on_event(self, event: dict[str, Any]) -> None:
        is_of_a_step = event["request_id"] is not None
        if event["type"] == "accepted" and not is_of_a_step:
            name = event["labels"][SCHEDULE_LABEL]
            self._steps_by_uid[event["uid"]] = self._steps_by_schedule[name]
        elif event["type"] == "accepted":
            self._steps_by_uid[event["uid"]] = self._scenario.steps[int(event["request_id"])]
        elif event["type"] == "run_skipped":
            self.refusals.append(event["message"])
        elif event["type"] in _REFUSALS and not is_of_a_step:
            self.refusals.append(f"job {event['job_id']}: {event['message']}")
        elif event["type"] in _REFUSALS:
            step = self._scenario.steps[int(event["request_id"])]
            what = f"{step.command.type} {key_of(step.command)}" if step.command else ""
            self.refusals.append(f"at {format_duration(step.at)}, {what}: {event['message']}")
        elif event["type"] == "explained":
            self.explanations.append(convert(event["explanation"], Explanation))


_PLAIN_RUN = ScriptedRun()
