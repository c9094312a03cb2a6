"""Keeps attempts that start together as close to each other as the room allows.

This is Kueue's best fit. The levels are node labels, and a domain is one value of a level under its
parents. The attempts go to the tightest domain of the narrowest level that holds them all. Within
it the roomiest parts are filled first, and the rest go to the tightest part that holds them.

`gang_label` is one level that is required. Without levels, the whole pool is the one domain.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from klamm.model.fit import Domain
from klamm.scheduler.state.nodes import Node
from klamm_schemas.private.spec import Needs

Room = Mapping[Node, int]
"""How many attempts each node can take."""


def best_fit(room: Room, needs: Needs) -> Counter[Node]:
    """How many attempts go to each node. It is empty if they do not fit."""
    levels, wanted = _levels(needs), needs.members
    if sum(room.values()) < wanted:
        return Counter()
    fitting, depth = [list(room)], 0
    for label in levels:
        narrower = _that_hold(_parts(fitting, label), room, wanted)
        if not narrower:
            break
        fitting, depth = narrower, depth + 1
    if depth < len(needs.shared_labels):
        return Counter()
    if needs.gang_label is not None:
        # Of equals it takes the one with the fullest node, and not the first by name.
        fitting.sort(key=lambda domain: min(node.slack for node in domain))
    tightest = min(fitting, key=lambda domain: _total(domain, room))
    return _fill(tightest, levels[depth:], room, wanted)


def domains_by_level(nodes: Iterable[Node], needs: Needs) -> list[list[list[Node]]]:
    """The nodes of each domain that the job may keep to, from the narrowest level up."""
    found = [[list(nodes)]]
    for label in _levels(needs):
        found.append(_parts(found[-1], label))
    return found[len(needs.shared_labels) :][::-1]


def most_in_one_domain(room: Room, needs: Needs) -> int:
    totals: Counter[Domain] = Counter()
    for node, count in room.items():
        totals[node.domain(needs)] += count
    return max(totals.values(), default=0)


def in_rank_order(nodes: Iterable[Node], needs: Needs) -> list[Node]:
    """So that the ranks in any one domain follow each other."""
    return sorted(nodes, key=lambda node: [node.spec.labels[label] for label in needs.levels])


def _levels(needs: Needs) -> tuple[str, ...]:
    return needs.levels or needs.shared_labels


def _parts(domains: list[list[Node]], label: str) -> list[list[Node]]:
    """The domains of the next level, by name."""
    found = []
    for domain in domains:
        parts: dict[str, list[Node]] = defaultdict(list)
        for node in domain:
            parts[node.spec.labels[label]].append(node)
        found += [parts[value] for value in sorted(parts)]
    return found


def _total(domain: list[Node], room: Room) -> int:
    return sum(map(room.__getitem__, domain))


def _that_hold(domains: list[list[Node]], room: Room, wanted: int) -> list[list[Node]]:
    return [domain for domain in domains if _total(domain, room) >= wanted]


def _fill(domain: list[Node], levels: Sequence[str], room: Room, wanted: int) -> Counter[Node]:
    if not levels:
        return _fewest_nodes(domain, room, wanted)
    members: Counter[Node] = Counter()
    parts = sorted(_parts([domain], levels[0]), key=lambda part: -_total(part, room))
    for position, roomiest in enumerate(parts):
        count = _total(roomiest, room)
        if count >= wanted:
            fitting = _that_hold(parts[position:], room, wanted)
            last = min(fitting, key=lambda part: _total(part, room))
            members.update(_fill(last, levels[1:], room, wanted))
            break
        members.update({node: room[node] for node in roomiest})
        wanted -= count
    return members


def _fewest_nodes(nodes: list[Node], room: Room, wanted: int) -> Counter[Node]:
    """Fills the roomiest, until the rest fit on one. Of those that would do, the fullest."""
    members: Counter[Node] = Counter()
    nodes = sorted(nodes, key=lambda node: node.slack)
    for roomiest in sorted(nodes, key=lambda node: -room[node]):
        if room[roomiest] >= wanted:
            last = next(node for node in nodes if node not in members and room[node] >= wanted)
            members[last] = wanted
            break
        members[roomiest] = room[roomiest]
        wanted -= room[roomiest]
    return members
