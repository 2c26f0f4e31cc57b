"""Whether an ask could start if nothing else ran, and the numbers if it could not."""

from collections.abc import Sequence

from muster.api.names import Reason
from muster.api.quantity import format_amount
from muster.engine.asks import Demand
from muster.engine.layout import Layout, nobody
from muster.engine.node_report import describe_nodes
from muster.engine.planner import Planner
from muster.engine.pod import Seat, Why
from muster.engine.queues import Queue
from muster.engine.world import World


def fits_empty_cluster(world: World, demand: Demand, seats: Sequence[Seat]) -> bool:
    version, fits = demand.fits_empty_cluster
    if version != world.nodes.version:
        attracted = any(shape.traits.affinity for shape in demand.shapes)
        if attracted and not _attract_each_other(world, seats):
            # The pods that it wants to be near may yet come.
            seats = [_without_affinity(seat) for seat in seats]
        fits = demand.quota_only or _empty_cluster(world, demand).plan(seats) is not None
        demand.fits_empty_cluster = (world.nodes.version, fits)
    return fits


def exceeds_quota(demand: Demand, queue: Queue, noun: str) -> Why | None:
    for level in queue.path:
        for name, limit in level.policy.max.items():
            if demand.total.get(name, 0) > limit:
                return Why(
                    Reason.EXCEEDS_QUOTA,
                    f"this {noun} needs {format_amount(name, demand.total[name])} {name}, but the "
                    f"max of {name_level(level, queue)} is {format_amount(name, limit)}",
                )
    return None


def infeasibility(world: World, seats: Sequence[Seat], queue: Queue, noun: str) -> Why | None:
    demand = Demand.of(seats)
    if why := exceeds_quota(demand, queue, noun):
        return why
    if queue.policy.scale_up or fits_empty_cluster(world, demand, seats):
        return None
    if demand.misfit[0] != world.nodes.version:
        planner, layout = _empty_cluster(world, demand), Layout(world.ledger, nobody)
        demand.misfit = (world.nodes.version, describe_nodes(planner, layout, seats, ""))
    report = demand.misfit[1]
    return Why(
        Reason.EXCEEDS_CLUSTER,
        f"this {noun} would not fit even on an empty cluster: {report}. {scale_up_hint(queue)}",
    )


def name_level(level: Queue, queue: Queue) -> str:
    return f"queue {level.name}" + ("" if level is queue else f" (above queue {queue.name})")


def scale_up_hint(queue: Queue) -> str:
    return f"If the cluster has an autoscaler, set whenFull: ScaleUp on queue {queue.name}"


def _empty_cluster(world: World, demand: Demand) -> Planner:
    nodes = world.nodes
    room = {name: nodes.capacity[name] for name in demand.total}
    if not (demand.may_preempt and nodes.preemptible(demand.priority)):
        room = {name: amounts - nodes.daemons[name] for name, amounts in room.items()}
    return Planner(world.ledger, room, nobody, passing=False)


def _attract_each_other(world: World, seats: Sequence[Seat]) -> bool:
    samples = {seat.shape: seat for seat in seats}.values()
    selects = world.ledger.neighbours.selects
    return all(
        any(all(selects(term, other) for term in seat.shape.traits.affinity) for other in samples)
        for seat in samples
    )


def _without_affinity(seat: Seat) -> Seat:
    shape = seat.shape.of(seat.shape.traits._replace(affinity=()))
    return Seat(shape, seat.namespace, seat.labels, seat.role)
