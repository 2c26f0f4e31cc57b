"""Finds the gated pods that have no cause to wait. It does not take Muster's word for one."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime

from muster_chaos.amounts import Amounts, parse, total
from muster_chaos.state import Pod, State


@dataclass
class _Ask:
    pods: list[Pod]
    sizes: list[Amounts]

    @property
    def since(self) -> str:
        return min(pod.created for pod in self.pods)


def without_cause(state: State, whole: set[str]) -> list[Pod]:
    """`whole` names the gangs that have started, whose further members wait one by one."""
    gated = [pod for pod in state.judged() if pod.gated and pod.live]
    claimants = [pod for pod in gated if pod.reservation and _has_place(state, pod)]
    asks = _asks(state, [pod for pod in gated if not pod.reservation], whole)
    blocked = [ask for ask in asks if not _fits(state, ask)]
    return claimants + [
        pod
        for ask in asks
        if ask not in blocked and not any(_gathers(other, ask) for other in blocked)
        for pod in ask.pods
    ]


def _has_place(state: State, claimant: Pod) -> bool:
    reservation = state.reservations.get(claimant.reservation)
    places = [pod for pod in state.judged() if pod.reservation == claimant.reservation]
    taken = [pod for pod in places if pod.node and pod.live]
    if not reservation or len(taken) < reservation["spec"]["replicas"]:
        return False
    return any(pod.placeholder and claimant.requests <= pod.requests for pod in taken)


def _asks(state: State, gated: list[Pod], whole: set[str]) -> list[_Ask]:
    asks, gangs = [], defaultdict(list)
    for pod in gated:
        if not pod.group or (pod.group in whole and pod.group in state.groups):
            asks.append(_Ask([pod], [pod.requests]))
        elif pod.group in state.groups:
            gangs[pod.group].append(pod)
    for group, pods in gangs.items():
        body, members = state.groups[group], state.members(group)
        sizes = [pod.requests for pod in pods]
        for role in body["spec"].get("roles", ()):
            if "resources" in role:
                present = sum(pod.labels.get("muster.dev/role") == role["name"] for pod in members)
                sizes += [parse(role["resources"] | {"pods": 1})] * (role["minMember"] - present)
        lifted = sum(pod.charged and not pod.placeholder for pod in members)
        retry = body.get("status", {}).get("retryAt")
        backing_off = retry and datetime.fromisoformat(retry) > datetime.now(UTC)
        if len(sizes) + lifted >= state.minimum(group) and not backing_off:
            asks.append(_Ask(pods, sizes))
    return asks


def _fits(state: State, ask: _Ask) -> bool:
    need = total(ask.sizes)
    for queue in state.lineage(ask.pods[0].queue):
        if any(need[resource] > left for resource, left in state.headroom(queue).items()):
            return False
    room = state.free_room()
    for size in sorted(ask.sizes, key=lambda size: -size["cpu"]):
        node = next((free for free in room if size <= free), None)
        if node is None:
            return False
        node.subtract(size)
    return True


def _gathers(blocked: _Ask, ask: _Ask) -> bool:
    """Whether free room may be kept for a blocked ask: it is older, or has been promised a node."""
    return blocked.since <= ask.since or any(pod.nominated for pod in blocked.pods)
