"""One account of quota and node room. A decision counts here from the moment it is made."""

import math
from collections import Counter
from collections.abc import Collection, Iterable

import numpy as np
from msgspec import Struct

from muster.api.resource_names import with_flavor
from muster.engine.model.counts import add_counts
from muster.engine.model.node import Node
from muster.engine.model.pod import Charge, Placeholder, Pod
from muster.engine.model.queues import Queue, count_use
from muster.engine.model.room import Tally
from muster.engine.state.applications import Applications
from muster.engine.state.freed import Freed
from muster.engine.state.meter import Meter
from muster.engine.state.neighbours import Neighbours
from muster.engine.state.nodes import Nodes
from muster.engine.state.pasts import Pasts
from muster.engine.state.spending import Spending
from muster.engine.state.tightened import Tightened
from muster.engine.state.timeline import Timeline


class Ledger(Struct):
    nodes: Nodes
    neighbours: Neighbours
    timeline: Timeline
    applications: Applications
    freed: Freed
    tightened: Tightened
    meter: Meter
    pasts: Pasts
    spending: Spending
    # Pods that are smaller than their place. kube-scheduler sees the rest of it as free.
    undersized: set[Pod] = set()
    leaving: set[Pod] = set()  # charged, and on their way out
    changed: dict[Pod, None] | None = None  # while bookings follow them
    _charged: dict[Queue, dict[Pod, None]] = {}
    _changes: int = 0
    _fixed_releases: int = 0

    @property
    def version(self) -> int:
        return self._changes + self.nodes.version

    @property
    def reach_version(self) -> int:
        """Changes when more room could come free by waiting than before."""
        return self._fixed_releases + self.nodes.version

    def charged_to(self, queue: Queue) -> Collection[Pod]:
        """Its own pods and placeholders."""
        return self._charged.get(queue, ())

    def charged_below(self, level: Queue) -> list[Pod]:
        return [pod for queue in level.subtree() for pod in self.charged_to(queue)]

    def charge(self, pod: Pod, queue: Queue | None, node: Node | None) -> None:
        """Make this the pod's one charge."""
        requests, old = pod.requests, pod.charge
        self.note_change(pod)
        if place := pod.place_size:
            requests = {n: max(requests.get(n, 0), place.get(n, 0)) for n in requests | place}
            requests = with_flavor(requests, pod.shape.rules.site.flavor_name)
        tallies = self._tallies(pod, queue) if node else ()
        application = old.application if old and queue else ""
        if not application and queue and pod.application:
            application = self.applications.add(pod, queue)
        user, flavor = (
            pod.user if pod.payer is None else pod.payer,
            pod.shape.rules.site.flavor_name,
        )
        new = pod.charge = Charge(queue, node, requests, application, tallies, user, flavor)
        if old is not None or pod.leaving:
            self.note_leaving(pod)
        limit = queue.max_duration if queue else math.inf
        if limit < math.inf and (isinstance(pod, Placeholder) or pod.shape.traits.quota_only):
            limit = math.inf
        if min(pod.declared, limit, pod.time_limit) < math.inf:
            pod.time_limit = limit
            frees = queue is not None and not (pod.leaving or (place and pod.reservation))
            end = min(max(pod.admitted_at, pod.started_at) + pod.declared, pod.admitted_at + limit)
            self.timeline.set(pod, end if frees else math.inf)
        if old is None:
            self._count_quota(pod, new, 1)
            self._count_room(pod, new, 1)
            return
        resized = old.requests != requests
        if resized or old.queue is not queue or (old.application, old.user) != (application, user):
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
        if (old := pod.charge) is None:
            return
        self._count_quota(pod, old, -1)
        self._count_room(pod, old, -1)
        if old.application:
            self.applications.remove(old.application)
        pod.charge = None
        self.note_change(pod)
        self.leaving.discard(pod)
        self.timeline.set(pod, math.inf)
        if old.node:
            self.nodes.drop_if_unused(old.node)

    def note_leaving(self, pod: Pod) -> None:
        leaving = pod.leaving or (isinstance(pod, Placeholder) and pod.released)
        if leaving != (pod in self.leaving):
            self.leaving ^= {pod}
            self.note_change(pod)
            self.timeline.set(pod, math.inf)
            self._changes += 1

    def note_change(self, pod: Pod) -> None:
        if self.changed is not None:
            self.changed[pod] = None

    def is_fixed(self, pod: Pod) -> bool:
        """Whether its room will not come free by waiting."""
        return bool(pod.charge and pod.charge.tallies and pod.charge.tallies[0] is self.nodes.fixed)

    def overfull(self, pod: Pod) -> bool:
        """Whether its node now lacks the room that was planned for it."""
        node, free = pod.node, self.nodes.free.cells
        if (
            node is None
            or min([free[name][node.index] for name in pod.requests if name in free], default=0)
            >= 0
        ):
            return False
        below = pod.shape.priority if pod.shape.traits.may_preempt else None
        tallies = (self.nodes.free, *self.nodes.preemptible(below))
        room = {name: sum(t[name].item(node.index) for t in tallies) for name in pod.requests}
        for other in self.undersized.intersection(self.nodes.pods_on(node.index)):
            for name, charged in other.charge.requests.items() if other.charge else ():
                if name in room:
                    room[name] += charged - other.requests.get(name, 0)
        return bool(min(room.values()) < 0)

    def recount(self, pods: Iterable[Pod], queues: Iterable[Queue]) -> list[str]:
        """Call right after a step. Correct and name every total that differs from the charges."""
        nodes, drift, taken = self.nodes, [], Tally(len(self.nodes.slots))
        used = {queue: Counter[str]() for queue in queues}
        for charge in (pod.charge for pod in pods if pod.charge):
            for level in charge.queue.path if charge.queue else ():
                used[level].update(charge.requests)
            if charge.node:
                taken.add(charge.node.index, charge.requests)
        for queue, amounts in used.items():
            if Counter(queue.used) != amounts:
                drift.append(f"queue {queue.name} counts {queue.used}, not {dict(amounts)}")
                queue.used = dict(amounts)
                self.freed.levels.add(queue)
        for name in nodes.free.keys() | taken.keys():
            free = nodes.capacity[name] - taken[name]
            if wrong := np.flatnonzero(nodes.free[name] != free).tolist():
                drift.append(f"the free {name} of {len(wrong)} nodes is not what their pods leave")
                nodes.free[name] = free
                self.freed.nodes.update(wrong)
        return drift

    def _same_room(self, pod: Pod, old: Charge, new: Charge) -> bool:
        return (
            old.node is new.node
            and list(map(id, old.tallies)) == list(map(id, new.tallies))
            and (new.node is None or self.neighbours.is_current(pod))
        )

    def _tallies(self, pod: Pod, queue: Queue | None) -> tuple[Tally, ...]:
        nodes = self.nodes
        if queue is None:
            outside = nodes.outside.setdefault(pod.shape.priority, Tally(len(nodes.slots)))
            per_node = pod.owner and pod.owner.kind in ("DaemonSet", "Node")
            return (nodes.fixed, outside, nodes.daemons) if per_node else (nodes.fixed, outside)
        if pod.shape.traits.quota_only:
            return (nodes.fixed,)  # but no part of the empty cluster, which no tenant may shrink
        if isinstance(pod, Placeholder):
            return (nodes.fixed,) if pod.group.kind == "Reservation" else ()
        if pod.place_size and pod.reservation:
            return (nodes.fixed,)
        return (nodes.services,) if pod.service else ()

    def _count_quota(self, pod: Pod, charge: Charge, sign: int) -> None:
        if (queue := charge.queue) is None:
            return
        self._changes += 1
        application, user = charge.application, charge.user
        self.meter.count(pod, charge, queue.name, sign)
        if queue.counts_time:
            self.pasts.before_change(queue, user, pod.admitted_at >= self.meter.started)
            self.spending.before_change(queue)
        applications = {application: 1} if application else {}
        for level in queue.path:
            count_use(level, user, charge.requests, applications, sign)
            add_counts(level.used, charge.requests, sign)
            if application and (charges := level.applications.get(application, 0) + sign):
                level.applications[application] = charges
            elif application:
                del level.applications[application]
        if application:
            add_counts(self.applications.running[application].used, charge.requests, sign)
        if sign > 0:
            self._charged.setdefault(queue, {})[pod] = None
            if user and queue.limits_users:
                self.tightened.users.add(user)
            return
        del self._charged[queue][pod]
        if not self._charged[queue]:
            del self._charged[queue]
        self.freed.levels.update(queue.path)
        if queue.limits_users:
            self.freed.users.add(user)

    def _count_room(self, pod: Pod, charge: Charge, sign: int) -> None:
        if charge.node is None:
            return
        self._changes += 1
        self.nodes.count(pod, charge.node, charge.requests, charge.tallies, sign)
        if sign > 0:
            self.neighbours.add(pod)
            if charge.requests != pod.requests:
                self.undersized.add(pod)
        else:
            self.neighbours.remove(pod)
            self.undersized.discard(pod)
            self._fixed_releases += bool(charge.tallies and charge.tallies[0] is self.nodes.fixed)
