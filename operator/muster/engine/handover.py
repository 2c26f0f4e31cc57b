"""Gives places to the pods that they were held for."""

from collections import Counter
from collections.abc import Sequence

from muster.engine.asks import Demand
from muster.engine.holder import Holder
from muster.engine.layout import Layout
from muster.engine.nodes import Node
from muster.engine.pod import Placeholder, Pod, Stage
from muster.engine.queues import Queue
from muster.engine.shape import Shape
from muster.engine.world import World

Pairs = list[tuple[Pod, Placeholder]]


def goes_stepwise(world: World, pod: Pod) -> bool:
    """Whether kube-scheduler would misjudge this pod beside its nominated, unbound peers."""
    traits = pod.shape.traits
    return bool(traits.spread) or not all(
        world.ledger.neighbours.selects(term, pod) for term in traits.affinity
    )


def covers(place: Placeholder, pod: Pod) -> bool:
    return all(amount <= place.requests.get(name, 0) for name, amount in pod.requests.items())


def pair_up(
    world: World, pods: Sequence[Pod], places: Sequence[Placeholder], most: int | None = None
) -> Pairs:
    """Give as many pods as possible the smallest place that suits them."""
    if not pods or not places:
        return []
    offered = set(places)
    layout = Layout(world.ledger, lambda pod: pod not in offered)
    groups: dict[tuple[Shape, str], list[Placeholder]] = {}
    for held in reversed(places):
        groups.setdefault((held.shape, held.role), []).append(held)
    by_size = sorted(groups, key=lambda key: sorted(groups[key][0].requests.items()))
    pairs: Pairs = []
    pending = list(pods)
    while True:  # a pod may be waiting for the peer that it wants to be near
        unpaired, unsuited = [], set()
        for pod in pending:
            place = None
            if (pod.shape, pod.role) not in unsuited:
                own = (pod.shape.as_placeholder(), pod.role)
                keys = [own, *by_size] if own in groups else by_size
                place = _take(world, layout, pod, [groups[key] for key in keys])
            if place:
                pairs.append((pod, place))
                if len(pairs) == most:
                    return pairs
            else:
                unsuited.add((pod.shape, pod.role))
                unpaired.append(pod)
        if len(unpaired) == len(pending) or not any(pod.shape.social for pod in unpaired):
            return pairs
        pending = unpaired


def _take(
    world: World, layout: Layout, pod: Pod, groups: list[list[Placeholder]]
) -> Placeholder | None:
    allowed = None
    if pod.shape.social or layout.has_terms or world.ledger.neighbours.repelling(pod):
        allowed = layout.allowed(pod)
    for places in groups:
        if not places or places[-1].role not in ("", pod.role) or not covers(places[-1], pod):
            continue
        for position in reversed(range(len(places))):
            node = _node_of(places[position])
            if node and node.accepts(pod.shape.rules) and (allowed is None or allowed[node.index]):
                layout.place(pod, node.index)
                return places.pop(position)
    return None


def hand_over(holder: Holder, queue: Queue, pairs: Pairs, with_them: Sequence[Pod] = ()) -> None:
    """Move each place's charge to its pod, and launch them all together."""
    spent = []
    for pod, place in pairs:
        pod.floor = place.requests
        _grant(holder, pod, queue, _node_of(place))
        spent += _spend(holder, place)
    if pairs or with_them:
        holder.launcher.start([*with_them, *(pod for pod, _ in pairs)], spent)


def exchange(holder: Holder, queue: Queue, pod: Pod, places: Sequence[Placeholder]) -> bool:
    """Trade places for other room, for a pod that is not as its role said.

    Room that gathers for others is not spared: they may be waiting for this very gang to end.
    """
    ledger, nodes = holder.world.ledger, [_node_of(place) for place in places]
    extra = Counter(pod.requests) - sum((Counter(p.requests) for p in places), Counter[str]())
    if None in nodes or holder.waitlist.gatherings.lacking_quota(queue, extra, None):
        return False
    for place in places:
        ledger.charge(place, queue, None)
    plan, _ = holder.granter.plan([pod], Demand.of([pod]), None)
    if not plan:
        for place, node in zip(places, nodes, strict=True):
            ledger.charge(place, queue, node)
        return False
    _grant(holder, pod, queue, holder.world.nodes.slots[plan[0]])
    holder.launcher.start([pod], [spent for place in places for spent in _spend(holder, place)])
    return True


def in_flight(pods: Sequence[Pod]) -> bool:
    """Whether any of them is admitted and yet to be bound."""
    return any(
        pod.stage in (Stage.GRANTED, Stage.LIFTED) and not pod.node_name and not pod.stranded
        for pod in pods
    )


def _grant(holder: Holder, pod: Pod, queue: Queue, node: Node | None) -> None:
    holder.waitlist.withdraw_alone(pod)
    holder.launcher.grant(pod, queue, node)


def _spend(holder: Holder, place: Placeholder) -> list[Placeholder]:
    if place.requested_at is None:
        holder.release([place])
        return []
    place.released = place.spent = True
    holder.world.ledger.release(place)
    return [place]


def _node_of(place: Placeholder) -> Node | None:
    return place.charge.node if place.charge else None
