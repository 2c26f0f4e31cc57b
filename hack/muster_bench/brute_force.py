"""Whether a small case's gang can be placed, by trying every node for every member.

It imports nothing of Muster's, so that it cannot share a mistake with the planner.
"""

from collections.abc import Sequence

from muster_bench.small_cases import Case, Role

Member = tuple[int, int]  # its role's position, and its rank in that role


def members_of(case: Case) -> list[Member]:
    return [(at, rank) for at, role in enumerate(case.roles) for rank in range(role.members)]


def search(case: Case) -> list[int] | None:
    """A node for each member.

    Roles that can share a flavor must, even if they have to wait for it. So the gang may use only
    as many flavors as it would need on idle nodes.
    """
    idle = case._replace(nodes=tuple(n._replace(used_cpu=0, used_gpus=0) for n in case.nodes))
    for most_flavors in range(1, max(len(case.flavors), 1) + 1):
        if _extend(idle, members_of(case), [], most_flavors) is not None:
            return _extend(case, members_of(case), [], most_flavors)
    return None


def is_valid(case: Case, plan: Sequence[int]) -> bool:
    members = members_of(case)
    return len(plan) == len(members) and all(
        _may_follow(case, members, plan[:at], index) for at, index in enumerate(plan)
    )


def _extend(
    case: Case, members: list[Member], plan: list[int], most_flavors: int
) -> list[int] | None:
    if len({case.nodes[index].flavor for index in plan} - {""}) > most_flavors:
        return None
    if len(plan) == len(members):
        return plan
    # Members of one slice can swap nodes, so one order of them is enough.
    alike = plan and _slice(case, members[len(plan) - 1]) == _slice(case, members[len(plan)])
    for index in range(plan[-1] if alike else 0, len(case.nodes)):
        if _may_follow(case, members, plan, index):
            found = _extend(case, members, [*plan, index], most_flavors)
            if found is not None:
                return found
    return None


def _may_follow(case: Case, members: list[Member], plan: Sequence[int], index: int) -> bool:
    """Whether the member after those in the plan may take this node."""
    member, node = members[len(plan)], case.nodes[index]
    role = case.roles[member[0]]
    placed = [*zip(members, plan, strict=False), (member, index)]
    here = [case.roles[other[0]] for other, where in placed if where == index]
    if node.used_cpu + sum(one.cpu for one in here) > node.cpu:
        return False
    if node.used_gpus + sum(one.gpus for one in here) > node.gpus:
        return False
    if not _accepts(case, role, node.flavor):
        return False
    for other, where in placed:
        keys, neighbour = [case.rules.required], case.nodes[where]
        if other[0] == member[0]:
            keys.append(role.rules.required)
            if neighbour.flavor != node.flavor:
                return False
        if _slice(case, other) == _slice(case, member):
            keys.append(role.rules.slice_in or case.rules.slice_in)
        for key in filter(None, keys):
            if not getattr(node, key) or getattr(node, key) != getattr(neighbour, key):
                return False
    return True


def _accepts(case: Case, role: Role, flavor: str) -> bool:
    if role.rules.flavors:
        return flavor in role.rules.flavors
    # The gang's list leaves the nodes of no Flavor open to a role that needs no GPU.
    return not case.rules.flavors or flavor in case.rules.flavors or not (flavor or role.gpus)


def _slice(case: Case, member: Member) -> tuple[int, int]:
    """The gang's slices are cut from each role that has none of its own."""
    at, rank = member
    size = case.roles[at].rules.slice_size or case.rules.slice_size
    return at, rank // size if size else 0
