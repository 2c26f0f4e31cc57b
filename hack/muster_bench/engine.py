"""The engine alone, on generated facts. Times are CPU seconds of this process."""

import gc
import random
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from msgspec.structs import replace

from muster.api import crds, kinds, names, objects
from muster.api.duration import format_time
from muster.engine.engine import Engine
from muster.engine.model.decisions import Evict, Lift
from muster.engine.model.settings import Settings

NODES, QUEUES, PODS, SHAPES = 5000, 1000, 100_000, 200
HOST = "kubernetes.io/hostname"
_START = 1_800_000_000.0
_DURATIONS = (600, 24 * 3600)
_EVENTS = 100
NAMESPACE = "bench"
_GATE = (objects.Named(names.GATE),)


class Rig:
    """An engine with 40 parents of 24 queues each, and a scheduler that binds as planned."""

    def __init__(
        self, node_cpu: int = 64, limited: bool = False, timed: bool = False, queues: int = QUEUES
    ) -> None:
        self.engine = Engine(Settings())
        self.now = _START
        self.random = random.Random(1)
        self.views: dict[str, objects.Pod] = {}
        self.evictions = 0
        self.shapes = SHAPES
        self.leaves: list[str] = []
        self.running: list[str] = []
        self._node_cpu = node_cpu
        self._timed = timed
        metadata = objects.Metadata(NAMESPACE, labels={names.MANAGED_LABEL: "true"})
        self.engine.tell(kinds.NAMESPACE, NAMESPACE, objects.Object(metadata))
        for index in range(queues):
            parent = f"q{index - index % 25}" if index % 25 else None
            limit = {"cpu": 6 if parent else 100} if limited else {"cpu": 1_000_000}
            self.queue(f"q{index}", crds.QueueSpec(parent=parent, max=dict(limit)))
            self.leaves += [f"q{index}"] if parent else []

    def queue(self, name: str, spec: crds.QueueSpec) -> None:
        self.engine.tell(kinds.QUEUE, name, crds.Queue(objects.Metadata(name), spec))

    def add_nodes(self, count: int = NODES) -> None:
        amounts = {"cpu": str(self._node_cpu), "memory": "512Gi", "pods": "110"}
        for index in range(count):
            labels = {"pool": f"p{index % 4}", HOST: f"n{index}"}
            metadata = objects.Metadata(f"n{index}", labels=labels)
            view = objects.Node(metadata, status=objects.NodeStatus(dict(amounts)))
            self.engine.tell(kinds.NODE, metadata.name, view)

    def add_pod(
        self,
        shape: int,
        queue: str = "",
        group: str = "",
        cpu: str = "",
        reservation: str = "",
        **rules: object,
    ) -> None:
        """`rules` are further fields of its spec."""
        name = f"p{len(self.views)}"
        labels = {
            names.QUEUE_LABEL: queue or self.random.choice(self.leaves),
            names.APPLICATION_LABEL: name,
            names.STATE_AWARE_LABEL: "false",
        }
        marks = {names.POD_GROUP_LABEL: group, names.RESERVATION_LABEL: reservation}
        labels |= {label: value for label, value in marks.items() if value}
        requests = {"cpu": cpu or f"{1000 + shape % 20 * 100}m", "memory": f"{512 + shape}Mi"}
        spec = objects.PodSpec(
            containers=(objects.Container(resources=objects.ResourceRequirements(dict(requests))),),
            node_selector={"pool": f"p{shape % 4}"} if shape % 5 == 1 else {},
            scheduling_gates=_GATE,
            restart_policy="Never",
            active_deadline_seconds=self.random.randint(*_DURATIONS) if self._timed else None,
        )
        created = format_time(self.now)
        metadata = objects.Metadata(
            name,
            namespace=NAMESPACE,
            uid=name,
            creation_timestamp=created,
            labels=labels,
            annotations=self.annotations(labels[names.QUEUE_LABEL]),
        )
        self.views[metadata.key] = objects.Pod(metadata, replace(spec, **rules))
        self.engine.tell(kinds.POD, metadata.key, self.views[metadata.key])

    def annotations(self, queue: str) -> dict[str, str]:
        """Of a new pod."""
        return {}

    def add_backlog(self, pods: int, shapes: int) -> None:
        self.shapes = shapes
        for index in range(pods):
            self.add_pod(index % shapes)

    def add_pod_group(self, name: str, size: int, queue: str) -> None:
        metadata = objects.Metadata(name, namespace=NAMESPACE, uid=name)
        self.engine.tell(
            kinds.POD_GROUP, metadata.key, crds.PodGroup(metadata, crds.PodGroupSpec(queue, size))
        )

    def add_gang(self, name: str, size: int, queue: str, cpu: str, **rules: Any) -> None:
        self.add_pod_group(name, size, queue)
        for _ in range(size):
            self.add_pod(0, queue, name, cpu, **rules)

    def decide(self) -> list[Lift]:
        """Step, confirming every write, until nothing more is decided."""
        lifts = []
        while decisions := self.engine.step(self.now):
            for decision in decisions:
                self.engine.confirm(decision)
                self.evictions += isinstance(decision, Evict)
                if isinstance(decision, Lift):
                    lifts.append(decision)
        return lifts

    def bind(self, lifts: Iterable[Lift]) -> None:
        for lift in lifts:
            view = self.views[lift.pod.key]
            spec = replace(view.spec, node_name=lift.node, scheduling_gates=())
            self.engine.tell(kinds.POD, lift.pod.key, objects.Pod(view.metadata, spec))
            self.running.append(lift.pod.key)

    def settle(self) -> int:
        admitted = 0
        while lifts := self.decide():
            admitted += len(lifts)
            self.bind(lifts)
        return admitted

    def admission_rate(self) -> float:
        """Settle. Taking in the bindings is not timed."""
        before, spent = len(self.running), 0.0
        with _collector_as_in_the_operator():
            while True:
                started = time.process_time()
                lifts = self.decide()
                spent += time.process_time() - started
                if not lifts:
                    return (len(self.running) - before) / spent
                self.bind(lifts)


@contextmanager
def _collector_as_in_the_operator() -> Iterator[None]:
    gc.collect()
    gc.freeze()  # what it has listed
    gc.set_threshold(20_000, 20, 20)
    yield
    gc.unfreeze()


def cpu_seconds(action: Callable[[], object]) -> float:
    with _collector_as_in_the_operator():
        started = time.process_time()
        action()
        return time.process_time() - started


def admissions_per_second(timed: bool) -> float:
    """The whole backlog is admitted when the nodes arrive; taking in the bindings is not timed."""
    rig = Rig(timed=timed)
    rig.add_backlog(PODS, SHAPES)
    rig.decide()
    rig.add_nodes()
    spent, lifts = 0.0, []
    while len(rig.running) < PODS:
        spent += cpu_seconds(lambda: lifts.extend(rig.decide()))
        assert lifts
        rig.bind(lifts)
        lifts.clear()
    return PODS / spent


def gang_milliseconds(timed: bool) -> float:
    """From the arrival of a gang of 1,000 to its lifts, on a half-full cluster with a backlog."""
    rig = Rig(timed=timed)
    rig.add_nodes()
    rig.add_backlog(PODS // 2, SHAPES)
    rig.settle()
    rig.queue("full", crds.QueueSpec(max={"cpu": 3}))
    for index in range(PODS):
        rig.add_pod(index % SHAPES, "full")
    rig.settle()
    rig.add_gang("gang", 1000, rig.leaves[0], "8")
    lifts: list[Lift] = []
    spent = cpu_seconds(lambda: lifts.extend(rig.decide()))
    assert len(lifts) == 1000
    return 1000 * spent


def preemption_milliseconds(timed: bool) -> float:
    """Choosing victims for a gang of 64 on a cluster that borrowers have filled."""
    rig = Rig(node_cpu=16, timed=timed)
    rig.add_nodes()
    rig.add_backlog(PODS + 45_000, SHAPES)
    rig.settle()
    rig.now += 200  # past the alarms that the set-up left behind
    rig.queue("owner", crds.QueueSpec(guaranteed={"cpu": 512}))
    rig.add_gang("gang", 64, "owner", "8")
    rig.decide()
    rig.now += 40
    spent = cpu_seconds(rig.decide)
    assert rig.evictions >= 64
    return 1000 * spent


def saturated(backlog: int, shapes: int, *, limited: bool, overdue: bool, timed: bool) -> Rig:
    """Quotas are full if `limited`, and otherwise nodes are."""
    rig = Rig(node_cpu=3, limited=limited, timed=timed)
    rig.add_nodes()
    rig.add_backlog(backlog + (2500 if limited else 6500), shapes)
    rig.settle()
    rig.now += 400 if overdue else 0
    rig.settle()
    return rig


def behind_a_gang(backlog: int) -> Rig:
    """Room gathers for a gang of 1,000 among 40,000 pods that declare their ends."""
    rig = Rig(node_cpu=16, timed=True)
    rig.add_nodes()
    rig.add_backlog(42_000, SHAPES)
    rig.settle()
    rig.queue("large", crds.QueueSpec(overtake_for="0s"))
    rig.add_gang("gang", 1000, "large", "8")
    rig.settle()
    rig.add_backlog(backlog, SHAPES)
    rig.settle()
    event_microseconds(rig)  # room comes free, and so backfill begins
    assert any(pod.backfilled for pod in rig.engine.pods.values())
    return rig


def event_microseconds(rig: Rig) -> float:
    """One pod ends or arrives, with all that follows."""

    def events() -> None:
        for _ in range(_EVENTS // 2):
            rig.engine.tell(
                kinds.POD, rig.running.pop(rig.random.randrange(len(rig.running))), None
            )
            rig.settle()
            rig.add_pod(rig.random.randrange(rig.shapes))
            rig.settle()

    return cpu_seconds(events) / _EVENTS * 1e6
