"""The fuller answer of a replayed engine: limits by level, nodes by constraint, and the line."""

import math
from collections import Counter
from collections.abc import Sequence

from muster.api.duration import format_time
from muster.api.names import Reason
from muster.api.quantity import format_amount, format_resources
from muster.cli.why.answer import Answer, Limit, NodeFit, RuledOut, Work
from muster.cli.why.reported import MOST_AHEAD
from muster.engine.asks import LAST, Ask, Demand
from muster.engine.engine import Engine
from muster.engine.feasibility import infeasibility
from muster.engine.gang import Gang
from muster.engine.holder import Holder
from muster.engine.layout import Layout, everyone, nobody
from muster.engine.order import position_in_queue
from muster.engine.pod import Placeholder, Pod, Seat, Stage, Why
from muster.engine.queues import Queue
from muster.engine.reservation import Reservation

ADMISSIBLE = "Admissible"  # our engine admits it, and the operator has not done so yet
_MOST_USERS = 3


def work_out(answer: Answer, engine: Engine) -> None:
    """Replace what was reported about something that Muster holds back."""
    key = f"{answer.namespace}/{answer.example or answer.name}"
    holder: Holder | None
    if answer.kind == "pod" or answer.example:
        pod = engine.world.pods[key]
        if not pod.gated:
            return
        holder = engine.holders.gang_of(pod) or engine.holders.reservation_of(pod)
        held = pod.stage is Stage.WAITING and engine.world.namespaces[pod.namespace].managed
        why = engine.explain(pod) if held else None
        ask = None if pod.why else pod.ask or (holder.ask if holder else None)
    else:
        holders = engine.holders
        holder = (
            holders.gangs.get(key) if answer.kind == "podgroup" else holders.reservations.get(key)
        )
        if holder is None or not (answer.reason or holder.explain()):
            return
        why, ask = holder.explain(), holder.ask
    if holder and holder.named_queue:
        answer.queue = holder.named_queue.name
    answer.source, answer.note, answer.ahead = "replay", "", []
    answer.position, answer.start_unknown_because = None, ""
    if why is None:
        answer.reason, answer.estimated_start = ADMISSIBLE, None
        answer.message = "nothing stands in its way, so the operator should admit it now"
        return
    answer.reason, answer.message = why.reason.value, why.message
    if ask and why.reason not in (Reason.QUEUE_NOT_FOUND, Reason.QUEUE_NOT_ALLOWED):
        _add_ask(answer, engine, ask)
    elif isinstance(holder, Reservation):
        _add_misfit(
            answer, engine, why, [holder.seat] * holder.spec.replicas if holder.seat else []
        )
    elif holder:
        _add_misfit(answer, engine, why, list(holder.members))


def _add_ask(answer: Answer, engine: Engine, ask: Ask) -> None:
    answer.limits = _limits(engine, ask.queue, ask.demand, answer.reason == Reason.EXCEEDS_QUOTA)
    answer.nodes = _node_fits(engine, ask.seats, answer.reason == Reason.EXCEEDS_CLUSTER)
    answer.estimated_start = None
    if answer.reason in (Reason.EXCEEDS_QUOTA, Reason.EXCEEDS_CLUSTER):
        return
    ahead = _ahead(engine, ask)
    answer.position = len(ahead) + 1
    answer.ahead = [Work(_name(a), format_resources(a.demand.total)) for a in ahead[:MOST_AHEAD]]
    estimate = engine.estimate(ask)
    if estimate and estimate.start is not None:
        answer.estimated_start = format_time(math.ceil(estimate.start))
    else:
        too_far = "only the starts at the front of a queue are worked out"
        answer.start_unknown_because = estimate.unknown_because if estimate else too_far


def _add_misfit(answer: Answer, engine: Engine, why: Why, seats: Sequence[Seat]) -> None:
    """A group that can never fit does not ask, so its members or places stand for it."""
    if seats and why.reason is Reason.EXCEEDS_QUOTA:
        answer.limits = _limits(
            engine, engine.world.queues.named(answer.queue), Demand.of(seats), True
        )
    elif seats and why.reason is Reason.EXCEEDS_CLUSTER:
        answer.nodes = _node_fits(engine, seats, empty=True)


def _limits(engine: Engine, queue: Queue, demand: Demand, exceeded: bool) -> list[Limit]:
    gatherings, limits = engine.waitlist.gatherings, []
    for level, lacking in gatherings.lacking_quota(queue, demand.total, None).items():
        for name in sorted(lacking):
            most, needed = level.policy.max[name], demand.total[name]
            if needed > most or not exceeded:
                free = max(gatherings.headroom(level, name, None), 0)
                figures = [format_amount(name, value) for value in (most, free, needed)]
                users = [] if exceeded else _users(level, name)
                limits.append(Limit(level.name, name, figures[0], figures[1], figures[2], users))
    return limits


def _users(level: Queue, resource: str) -> list[Work]:
    used = Counter[str]()
    for pod in (pod for queue in level.subtree() for pod in queue.charged):
        used[_user(pod)] += pod.charge.requests.get(resource, 0) if pod.charge else 0
    return [
        Work(name, format_resources({resource: amount}))
        for name, amount in (+used).most_common(_MOST_USERS)
    ]


def _user(pod: Pod) -> str:
    if isinstance(pod, Placeholder):
        return f"{pod.holder.kind.lower()}/{pod.namespace}/{pod.holder.name}"
    if pod.group:
        return f"podgroup/{pod.namespace}/{pod.group}"
    if pod.owner:
        return f"{pod.owner.kind.lower()}/{pod.namespace}/{pod.owner.name}"
    return f"pod/{pod.key}"


def _node_fits(engine: Engine, seats: Sequence[Seat], empty: bool) -> list[NodeFit]:
    counts, samples = Counter(seat.shape for seat in seats), {seat.shape: seat for seat in seats}
    return [
        _node_fit(engine, samples[shape], count, empty)
        for shape, count in counts.items()
        if not shape.traits.quota_only
    ]


def _node_fit(engine: Engine, seat: Seat, count: int, empty: bool) -> NodeFit:
    """With `empty`, against what the nodes have in all, and not what is free now."""
    nodes, rules, requests = engine.world.nodes, seat.shape.rules, seat.shape.requests
    free = engine.waitlist.gatherings.room(list(requests), None)
    layout = Layout(engine.world.ledger, nobody if empty else everyone)
    constraints = [
        (
            "nodeSelector or node affinity",
            nodes.column(("selected", rules), lambda node: node.selected_by(rules)),
        ),
        ("its volumes", nodes.column(("volumes", rules), lambda n: n.reaches_volumes(rules))),
        ("a taint or a cordon", nodes.accepting(rules, not empty)),
        *layout.filters(seat),
    ]
    for name, amount in requests.items():
        room = nodes.capacity[name] - nodes.daemons[name] if empty else free[name]
        constraints.append((f"too little {'' if empty else 'free '}{name}", room >= amount))
    left = present = nodes.column("present", lambda node: node.present)
    ruled_out = []
    for constraint, passed in constraints:
        if failed := int((left & ~passed).sum()):
            ruled_out.append(RuledOut(constraint, failed))
        left = left & passed
    size = format_resources({name: n for name, n in requests.items() if name != "pods"})
    return NodeFit(count, size, int(present.sum()), ruled_out, int(left.sum()))


def _ahead(engine: Engine, ask: Ask) -> list[Ask]:
    gathering = engine.waitlist.gatherings.by_ask

    def turn(one: Ask) -> tuple[object, ...]:
        rank = gathering[one].rank if one in gathering else LAST
        return rank, -one.demand.priority, position_in_queue(one)

    asks = [other for other in gathering if other.queue is ask.queue]
    for line in engine.waitlist.backlog.lines(ask.queue):
        head = line.head()[1]
        if not infeasibility(engine.world, head.seats, ask.queue, head.noun):
            asks += line
    own = turn(ask)
    return sorted((other for other in asks if turn(other) < own), key=turn)


def _name(ask: Ask) -> str:
    if isinstance(ask.owner, Holder):
        return f"{'podgroup' if isinstance(ask.owner, Gang) else 'reservation'}/{ask.owner.key}"
    return f"pod/{ask.pods[0].key}"
