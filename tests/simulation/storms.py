"""A world with nodes and rules, and the ways to move it: under faults, or calmly."""

from tests.simulation.rules import Rules
from tests.simulation.users import NODES
from tests.simulation.world import World


class Storm:
    def __init__(self, seed):
        self.world = World(seed)
        self.rules = Rules(self.world)
        self.commands = 0
        for node in NODES:
            self.world.add_node(*node)

    def command(self, key, command):
        self.commands += 1
        self.world.command(key, command | {"request_id": str(self.commands)})

    def storm(self, rounds, each_round):
        """`each_round` is what users do meanwhile."""
        world, random = self.world, self.world.random
        for _ in range(rounds):
            each_round()
            for _ in range(random.choice([1, 5, 40])):
                world.move()
                if random.random() < 0.05:
                    world.fault()
            world.timeline.advance(world.timeline.now_ms + random.choice([0, 1, 50, 1000]))
            # Now and then the users and the faults pause, so that timeouts get to pass.
            if random.random() < 0.04:
                self.pause(15_000)

    def pause(self, duration_ms):
        until_ms = self.world.timeline.now_ms + duration_ms
        self.calm(lambda: self.world.timeline.now_ms >= until_ms)

    def calm(self, is_over):
        world = self.world
        for _ in range(5000):
            assert not all(world.move() for _ in range(20_000)), "it never comes to rest"
            if is_over():
                return
            times = [time for time in (world.timeline.next_ms, world.bus.wake_at_ms()) if time]
            world.timeline.advance(min(times))
        raise AssertionError(f"stuck: {self.rules.unfinished()}, {self.rules.leftovers()}")
