"""Finds Flavors that overlap or have no nodes, and queues that name one that does not exist."""

from dataclasses import replace

from muster.api import crds
from muster.cli.charges import Charges
from muster.cli.doctor.finding import Finding, hidden
from muster.cli.membership import Membership
from muster.cli.snapshot import Snapshot
from muster.cli.terminal import counted, some_of
from muster.cli.usage import queue_usage


def flavors(snapshot: Snapshot) -> Finding:
    membership = Membership(snapshot)
    rows = queue_usage(replace(snapshot, fleet={}), membership)  # exact use is dear, and not needed
    queues = [membership.tree.named(row.name) for row in rows]
    unknown = [row.flavor_warning for row in rows if row.flavor_warning]
    if "flavors" in snapshot.denied and not unknown:
        return hidden("flavors", "Flavors")
    overlapping, empty, scaled_down, silent = [], [], [], []
    for name, status in _statuses(snapshot).items():
        if not status.conditions:
            silent.append(name)
        elif any(condition.reason == "Overlapping" for condition in status.conditions):
            overlapping.append(f"Flavor {name}: {status.message}")
        elif status.nodes:
            continue
        elif any(q.policy.scale_up and (q.flavors is None or name in q.flavors) for q in queues):
            scaled_down.append(name)  # a pool may have scaled to zero
        else:
            empty.append(f"Flavor {name} selects no node")
    faults = (
        (overlapping, "Narrow their nodeSelectors until each node is in one Flavor."),
        (empty, "Compare its nodeSelector with kubectl get nodes --show-labels."),
        (unknown, "Create the Flavor, or correct the name in the queue's spec.flavors."),
    )
    if found := [(some_of(lines), advice) for lines, advice in faults if lines]:
        messages, advice = zip(*found, strict=True)
        return Finding("flavors", "warning", ". ".join(messages), " ".join(advice))
    if silent:
        return Finding("flavors", "unknown", f"the operator has not reported on {some_of(silent)}")
    waits = f"; an autoscaler is to add the nodes of {some_of(scaled_down)}" if scaled_down else ""
    total = counted(len(snapshot.flavors), "Flavor")
    return Finding("flavors", "ok", f"no problem in {total}{waits}")


def _statuses(snapshot: Snapshot) -> dict[str, crds.FlavorStatus]:
    """Worked out here if the caller may read the nodes, since the operator may be down."""
    engine = Charges(snapshot, ()).engine
    census = engine.blank_census() if engine else None
    return {
        name: (census and census.flavor_status(name)) or view.status
        for name, view in snapshot.flavors.items()
    }
