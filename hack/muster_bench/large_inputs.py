"""Inputs that could stall the engine. Most take a size, and return the CPU seconds it cost."""

from muster.api import crds, kinds, names, objects
from muster.api.duration import format_time
from muster.engine.model.decisions import Ref
from muster_bench.engine import HOST, NAMESPACE, SHAPES, Rig, cpu_seconds

_MEMBERS = {names.POD_GROUP_LABEL: "gang"}
_SELECTOR = objects.LabelSelector(_MEMBERS)
APART = objects.Affinity(
    pod_anti_affinity=objects.PodAffinity((objects.PodAffinityTerm(HOST, _SELECTOR),))
)
SPREAD = tuple(objects.SpreadConstraint(1, k, "DoNotSchedule", _SELECTOR) for k in ("pool", HOST))
_ENDS = 10


def gang_apart(members: int) -> float:
    """From its first pod to its lifts, with five nodes for each member."""
    rig = Rig()
    rig.add_nodes(5 * members)
    rig.settle()

    def start() -> None:
        rig.add_gang("gang", members, rig.leaves[0], "1", affinity=APART)
        assert rig.settle() == members

    return cpu_seconds(start)


def end_beside_spread_gang(members: int) -> float:
    """One pod's end. The overdue gang has room enough, but not in one of its four domains."""
    rig = Rig(node_cpu=2, timed=True)
    rig.add_nodes(2 * members)
    for _ in range(members // 2):
        rig.add_pod(0, cpu="2", node_selector={"pool": "p0"})
    rig.settle()
    rig.add_gang("gang", members, rig.leaves[0], "2", topology_spread_constraints=SPREAD)
    rig.settle()
    rig.now += 400
    rig.settle()

    def end() -> None:
        for _ in range(_ENDS):
            rig.engine.tell(kinds.POD, rig.running.pop(), None)
            assert not rig.settle()

    return cpu_seconds(end) / _ENDS


def estimates(backlog: int) -> float:
    """The status of a gang at the end of one queue, in which no two pods are alike."""
    rig = Rig(node_cpu=3, timed=True)
    rig.add_nodes(backlog // 10)
    for shape in range(backlog):
        rig.add_pod(shape, rig.leaves[0])
    rig.settle()
    rig.add_gang("gang", 8, rig.leaves[0], "3")
    rig.settle()

    def ask() -> None:
        status = rig.engine.status_of(Ref("PodGroup", NAMESPACE, "gang", "gang"))
        assert status and status.position > backlog // 2

    return cpu_seconds(ask)


def survey(places: int) -> float:
    """A Reservation with a node for each place, and one node too few, until it is explained."""
    rig = Rig()
    rig.add_nodes(places - 1)
    rig.settle()

    def explain() -> None:
        ref = reserve(rig, "large", places, affinity=APART)
        rig.decide()
        status = rig.engine.status_of(ref)
        assert status and status.phase == "Infeasible"
        assert rig.engine.queries.inspect(kinds.RESERVATION, ref.key)

    return cpu_seconds(explain)


def bookings(count: int, running: int = 0) -> float:
    """Bookings of one place are made, and looked at again after a minute."""
    rig = Rig(node_cpu=32, timed=True)
    rig.add_nodes(max(count, running) // 10)
    rig.add_backlog(running, SHAPES)
    assert rig.settle() == running

    def book() -> None:
        refs = [reserve(rig, f"b{n}", 1, start=rig.now + 7200 + n) for n in range(count)]
        for _ in range(2):
            rig.add_pod(0)
            assert rig.settle() == 1
            rig.now += 61
        assert all((s := rig.engine.status_of(ref)) and s.estimated_start for ref in refs)

    return cpu_seconds(book)


def full_cluster(nodes: int, timed: bool) -> Rig:
    """For each node, at least 30 pods run and 20 wait. If `timed`, those are also overdue."""
    rig = Rig(node_cpu=60, timed=timed)
    rig.add_nodes(nodes)
    for each in (30, 22):
        rig.add_backlog(each * nodes, SHAPES)
        rig.settle()
    rig.now += 400 if timed else 0
    rig.settle()
    assert 30 * nodes <= len(rig.running) <= 32 * nodes
    return rig


def reserve(
    rig: Rig, name: str, places: int, start: float = 0, affinity: objects.Affinity | None = None
) -> Ref:
    container = objects.Container(
        resources=objects.ResourceRequirements({"cpu": "1", "memory": "512Mi"})
    )
    pod = objects.PodSpec(containers=(container,), affinity=affinity)
    template = objects.PodTemplate(objects.Metadata("", labels=_MEMBERS), pod)
    spec = crds.ReservationSpec(
        rig.leaves[0], places, template, start_time=format_time(start) if start else None
    )
    created = format_time(rig.now)
    metadata = objects.Metadata(name, namespace=NAMESPACE, uid=name, creation_timestamp=created)
    rig.engine.tell(kinds.RESERVATION, metadata.key, crds.Reservation(metadata, spec))
    return Ref("Reservation", NAMESPACE, name, name)
