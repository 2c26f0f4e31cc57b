"""Small random clusters, each with one gang, as plain data that owes nothing to Muster."""

import random
from collections.abc import Iterator
from typing import NamedTuple

_FLAVORS = ("a", "b", "c")
_MOST_MEMBERS = 8


class Node(NamedTuple):
    block: str
    rack: str  # empty if it lacks the label
    flavor: str
    cpu: int
    gpus: int
    used_cpu: int = 0
    used_gpus: int = 0


class Rules(NamedTuple):
    """Each text names a field of Node."""

    required: str = ""
    preferred: str = ""
    slice_size: int = 0
    slice_in: str = ""
    flavors: tuple[str, ...] = ()


class Role(NamedTuple):
    members: int
    cpu: int
    gpus: int
    rules: Rules = Rules()


class Case(NamedTuple):
    nodes: tuple[Node, ...]
    roles: tuple[Role, ...]  # the first asks for GPUs
    rules: Rules

    @property
    def flavors(self) -> list[str]:
        named = (f for rules in (self.rules, *(r.rules for r in self.roles)) for f in rules.flavors)
        return sorted({*named, *(node.flavor for node in self.nodes)} - {""})


def generate(seed: int) -> Case:
    chance = random.Random(seed)
    flavors = _FLAVORS[: chance.choice((0, 2, 3))]
    nodes = tuple(_nodes(chance, flavors))
    rules = _rules(chance, flavors, ("", "block", "block", "rack"))
    count = chance.choice((1, 2, 2, 3))
    roles = tuple(
        Role(
            chance.randint(1, min(_MOST_MEMBERS // count + 1, _MOST_MEMBERS)),
            chance.choice((1, 2, 4)),
            chance.choice((0, 1, 2, 4) if index else (1, 2, 4)),
            _rules(chance, rules.flavors or flavors, ("", "block", "rack", "rack"))
            if count > 1
            else Rules(),
        )
        for index in range(count)
    )
    return Case(nodes, roles, rules)


def simpler(case: Case) -> Iterator[Case]:
    """Each case that is one step plainer."""
    nodes, roles = case.nodes, case.roles
    for at, node in enumerate(nodes):
        yield case._replace(nodes=nodes[:at] + nodes[at + 1 :])
        if node.used_cpu or node.used_gpus:
            idle = Node(*node[:3], node.cpu - node.used_cpu, node.gpus - node.used_gpus)
            yield case._replace(nodes=(*nodes[:at], idle, *nodes[at + 1 :]))
    for at, role in enumerate(roles):
        if (rest := roles[:at] + roles[at + 1 :]) and rest[0].gpus:
            yield case._replace(roles=rest)
        plainer = [role._replace(rules=rules) for rules in _fewer(role.rules)]
        plainer += [role._replace(members=role.members - 1)] if role.members > 1 else []
        for other in plainer:
            yield case._replace(roles=(*roles[:at], other, *roles[at + 1 :]))
    for rules in _fewer(case.rules):
        yield case._replace(rules=rules)
    if case.flavors:
        yield Case(
            tuple(node._replace(flavor="") for node in nodes),
            tuple(role._replace(rules=role.rules._replace(flavors=())) for role in roles),
            case.rules._replace(flavors=()),
        )


def _fewer(rules: Rules) -> list[Rules]:
    each = (
        rules._replace(required=""),
        rules._replace(preferred=""),
        rules._replace(slice_size=0, slice_in=""),
        rules._replace(flavors=()),
    )
    return [other for other in each if other != rules]


def _nodes(chance: random.Random, flavors: tuple[str, ...]) -> Iterator[Node]:
    for block in range(chance.randint(1, 2)):
        for rack in range(chance.randint(1, 3)):
            for _ in range(chance.randint(1, 3)):
                cpu, gpus = chance.choice((4, 8, 16)), chance.choice((0, 2, 4, 4, 8, 8))
                flavor = chance.choice(flavors) if flavors and gpus else ""
                label = f"r{block}{rack}" if chance.random() < 0.95 else ""
                busy = chance.random() < 0.4
                used = (chance.randint(1, cpu // 2), chance.randint(0, gpus)) if busy else ()
                yield Node(f"b{block}", label, flavor, cpu, gpus, *used)


def _rules(chance: random.Random, flavors: tuple[str, ...], keys: tuple[str, ...]) -> Rules:
    size = chance.choice((0, 0, 0, 2, 2, 3))
    named = chance.randint(1, len(flavors)) if flavors and chance.random() < 0.4 else 0
    return Rules(
        chance.choice(keys),
        chance.choice(("", "", "", "rack")),
        size,
        chance.choice(("rack", "rack", "block")) if size else "",
        tuple(chance.sample(flavors, named)),
    )
