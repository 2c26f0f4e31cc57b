"""One account of quota and node room. A decision counts here from the moment it is made."""

import math

from msgspec import Struct

from muster.api.quantity import Resources
from muster.engine.applications import Application, Applications
from muster.engine.clock import Clock
from muster.engine.counts import add_counts
from muster.engine.namespaces import Namespaces
from muster.engine.neighbours import Neighbours
from muster.engine.nodes import Node, Nodes, Tally
from muster.engine.pod import Placeholder, Pod
from muster.engine.queues import Queue
from muster.engine.timeline import Timeline


class Charge(Struct, frozen=True):
    queue: Queue | None  # None for an unmanaged pod
    node: Node | None  # None while no node is planned or known
    requests: Resources
    application: Application | None
    tallies: tuple[Tally, ...]


class Ledger:
    def __init__(self, namespaces: Namespaces, clock: Clock) -> None:
        self.nodes = Nodes()
        self.neighbours = Neighbours(namespaces)
        self.timeline = Timeline()
        self.applications = Applications(clock)
        # Pods that are smaller than their place. kube-scheduler sees the rest of it as free.
        self.undersized: set[Pod] = set()
        self.leaving: set[Pod] = set()  # charged, and on their way out
        self.changes = 0
        # What has come free since the last admission pass.
        self.freed_queues: set[Queue] = set()
        self.freed_nodes: set[int] = set()
        self.pods_moved = False
        self.fixed_version = 0

    def charge(self, pod: Pod, queue: Queue | None, node: Node | None) -> None:
        """Make this the pod's one charge."""
        requests = pod.requests
        if pod.floor:
            requests = {
                name: max(requests.get(name, 0), pod.floor.get(name, 0))
                for name in requests | pod.floor
            }
        old = pod.charge
        tallies = self._tallies(pod, queue) if node else ()
        application = old.application if old and queue else None
        if application is None and queue and pod.application:
            application = self.applications.add(pod, queue)
        new = pod.charge = Charge(queue, node, requests, application, tallies)
        if old is not None or pod.leaving:
            self.note_leaving(pod)
        if pod.duration < math.inf:
            frees = queue is not None and not (pod.leaving or (pod.floor and pod.reservation))
            end = max(pod.admitted_at, pod.started_at) + pod.duration
            self.timeline.set(pod, end if frees else math.inf)
        if old is None:
            self._count_quota(pod, new, 1)
            self._count_room(pod, new, 1)
            return
        resized = old.requests != requests
        if resized or old.queue is not queue or old.application is not application:
            self._count_quota(pod, old, -1)
            self._count_quota(pod, new, 1)
            if old.application and not application:
                self.applications.remove(old.application)
        if resized or not self._same_room(pod, old, new):
            self._count_room(pod, old, -1)
            self._count_room(pod, new, 1)
            if old.node:
                self.nodes.drop_if_unused(old.node)

    def release(self, pod: Pod) -> None:
        old = pod.charge
        if old is None:
            return
        self._count_quota(pod, old, -1)
        self._count_room(pod, old, -1)
        if old.application:
            self.applications.remove(old.application)
        pod.charge = None
        self.leaving.discard(pod)
        self.timeline.set(pod, math.inf)
        if old.node:
            self.nodes.drop_if_unused(old.node)

    def note_leaving(self, pod: Pod) -> None:
        leaving = pod.leaving or (isinstance(pod, Placeholder) and pod.released)
        if leaving != (pod in self.leaving):
            self.leaving ^= {pod}
            self.timeline.set(pod, math.inf)
            self.changes += 1

    def overfull(self, pod: Pod) -> bool:
        """Whether its node now lacks the room that was planned for it."""
        if pod.charge is None or pod.charge.node is None:
            return False
        node, free = pod.charge.node, self.nodes.free.cells
        index = node.index
        for name in pod.requests:
            if name in free and free[name][index] < 0:
                break
        else:
            return False
        room = {name: self.nodes.free[name].item(index) for name in pod.requests}
        priority = pod.shape.priority if pod.shape.traits.may_preempt else None
        for tally in self.nodes.preemptible(priority):
            room = {name: amount + tally[name][node.index] for name, amount in room.items()}
        for other in node.pods.keys() & self.undersized:
            for name in room.keys() & other.charge.requests.keys():
                room[name] += other.charge.requests[name] - other.requests.get(name, 0)
        return min(room.values()) < 0

    def _same_room(self, pod: Pod, old: Charge, new: Charge) -> bool:
        return (
            old.node is new.node
            and list(map(id, old.tallies)) == list(map(id, new.tallies))
            and (new.node is None or self.neighbours.is_current(pod))
        )

    def _tallies(self, pod: Pod, queue: Queue | None) -> tuple[Tally, ...]:
        nodes = self.nodes
        if queue is None:
            if pod.shape.priority not in nodes.outside:
                nodes.outside[pod.shape.priority] = Tally(len(nodes.slots))
            tallies = (nodes.fixed, nodes.outside[pod.shape.priority])
            per_node = pod.owner and pod.owner.kind in ("DaemonSet", "Node")
            return (*tallies, nodes.daemons) if per_node else tallies
        if pod.shape.traits.quota_only:
            return (nodes.fixed, nodes.daemons)
        if isinstance(pod, Placeholder):
            return (nodes.fixed,) if pod.holder.kind == "Reservation" else ()
        if pod.floor and pod.reservation:
            return (nodes.fixed,)
        return (nodes.services,) if pod.service else ()

    def _count_quota(self, pod: Pod, charge: Charge, sign: int) -> None:
        queue, application = charge.queue, charge.application
        if queue is None:
            return
        self.changes += 1
        for level in queue.path:
            add_counts(level.used, charge.requests, sign)
        if application:
            add_counts(application.used, charge.requests, sign)
            for level in queue.path:  # `add_counts` for one name, without a call for each level
                if charges := level.applications.get(application.key, 0) + sign:
                    level.applications[application.key] = charges
                else:
                    del level.applications[application.key]
        if sign > 0:
            queue.charged[pod] = None
        else:
            del queue.charged[pod]
            self.freed_queues.update(queue.path)

    def _count_room(self, pod: Pod, charge: Charge, sign: int) -> None:
        node = charge.node
        if node is None:
            return
        self.nodes.free.add(node.index, charge.requests, -sign)
        for tally in charge.tallies:
            tally.add(node.index, charge.requests, sign)
            if tally is self.nodes.daemons:
                self.nodes.note_daemon()
        self.pods_moved = True
        self.changes += 1
        if sign > 0:
            node.pods[pod] = None
            self.neighbours.add(pod)
            if charge.requests != pod.requests:
                self.undersized.add(pod)
        else:
            del node.pods[pod]
            self.neighbours.remove(pod)
            self.undersized.discard(pod)
            self.freed_nodes.add(node.index)
            if charge.tallies and charge.tallies[0] is self.nodes.fixed:
                self.fixed_version += 1
