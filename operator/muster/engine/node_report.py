"""Says in words and numbers why some seats find no nodes."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from muster.api.quantity import format_amount
from muster.engine.asks import Demand
from muster.engine.layout import Layout
from muster.engine.nodes import Mask
from muster.engine.planner import Planner
from muster.engine.pod import Seat


def describe_nodes(planner: Planner, layout: Layout, seats: Sequence[Seat], free: str) -> str:
    """`free` is " free" if the planner's room is what is free now, and empty for capacity."""
    present = planner.ledger.nodes.column("present", lambda node: node.present)
    if not present.any():
        return "the cluster has no nodes"
    counts = Counter(seat.shape for seat in seats)
    samples = {seat.shape: seat for seat in seats}
    for shape, count in counts.items():
        fitting = len(planner.plan_some(samples[shape], count))
        if fitting < count:
            causes = "; ".join(_causes(planner, layout, samples[shape], present, count, free))
            nodes = _count(int(present.sum()), "node")
            if len(seats) == 1:
                return f"of {nodes}, {causes}"
            size = ", ".join(
                f"{format_amount(name, amount)} {name}"
                for name, amount in shape.requests.items()
                if name != "pods"
            )
            head = f"there is room for {fitting} of its {_count(count, 'pod')}"
            return f"{head}{f' of {size}' if size else ''} on {nodes}: {causes}"
    suitable = np.any(
        [planner.ledger.nodes.accepting(s.rules, planner.passing) for s in counts], axis=0
    )
    room = {name: np.maximum(amounts[suitable], 0) for name, amounts in planner.room.items()}
    totals = ", ".join(
        f"{format_amount(name, needed)} {name} of the "
        f"{format_amount(name, int(room[name].sum(dtype=object)))}{free}"
        for name, needed in sorted(Demand.of(seats).total.items())
        if name != "pods"
    )
    nodes = _count(int(suitable.sum()), "suitable node")
    return (
        f"its {len(seats)} pods do not fit together on {nodes}; they need {totals or 'a slot each'}"
    )


def _causes(
    planner: Planner, layout: Layout, seat: Seat, left: Mask, count: int, free: str
) -> list[str]:
    nodes, rules, passing = planner.ledger.nodes, seat.shape.rules, planner.passing
    causes = []

    def rule_out(passed: Mask, cause: str) -> None:
        nonlocal left
        if failed := int((left & ~passed).sum()):
            causes.append(f"{failed} {cause}")
        left = left & passed

    selected = nodes.column(("selected", rules), lambda node: node.selected_by(rules))
    rule_out(selected, "not matching its nodeSelector or node affinity")
    reached = nodes.column(("volumes", rules), lambda node: node.reaches_volumes(rules))
    rule_out(reached, "unable to reach its volumes")
    rule_out(nodes.accepting(rules, passing), "tainted or cordoned")
    for rule, passed in layout.filters(seat):
        rule_out(passed, f"ruled out by {rule}")
    suitable = left
    for name, amount in seat.shape.requests.items():
        room = np.maximum(planner.room[name][suitable], 0)
        need, total = format_amount(name, amount), int(room.sum(dtype=object))
        most = format_amount(name, int(room[room < amount].max(initial=0)))
        short = f"short of {name} (a pod needs {need}, the best of them has {most}{free})"
        rule_out(planner.room[name] >= amount, short)
        if (room // amount).sum() >= count or (count == 1 and not free):
            continue
        whole = f"{format_amount(name, total)} {name}{free}"
        if total >= amount * count:
            causes.append(f"the {whole} in all are fragmented across nodes")
        elif count > 1:
            causes.append(f"together they need {format_amount(name, amount * count)}, of {whole}")
    if left.any() and seat.shape.social and not causes:
        causes.append("its host ports, pod affinity or topology spread leave no node for the rest")
    return causes


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
