"""One pass over all objects, from which any filter's summary is cut cheaply."""

from collections import Counter, defaultdict

from muster.api.objects import Node, Pod
from muster.api.requests import effective_requests
from muster.cli.membership import Membership, gang_key, is_fence, is_gated, is_placeholder
from muster.cli.snapshot import Snapshot
from muster.cli.ui.groups import booking_row, gang_row, live_first
from muster.cli.ui.room import Room, Tenancy
from muster.cli.ui.waiting import reason_of, waiting_work
from muster.cli.usage import queue_usage


class Digest:
    """The snapshot holds no pod that has ended."""

    def __init__(self, snapshot: Snapshot, nodes: dict[str, Node]) -> None:
        self.only_namespace = snapshot.only_namespace
        self.denied = snapshot.denied
        membership = Membership(snapshot)
        self.queues = queue_usage(snapshot, membership)
        self.running = Counter[tuple[str, str]]()  # by namespace and queue
        self.reasons = Counter[tuple[str, str, str]]()  # and by reason
        gated: list[tuple[str, Pod]] = []
        members: dict[str, list[Pod]] = defaultdict(list)
        tenancies = []
        for pod in snapshot.pods.values():
            if is_fence(pod):
                continue
            namespace, placeholder = pod.metadata.namespace, is_placeholder(pod)
            queue = membership.queue_of(pod) if membership.is_managed(pod) else ""
            if node := pod.spec.node_name:
                requests = effective_requests(pod.spec, pod.status)
                tenancies.append(Tenancy(node, namespace, queue, placeholder, requests))
            if not queue:
                continue
            if key := gang_key(pod):
                members[key].append(pod)
            if is_gated(pod):
                gated.append((queue, pod))
                self.reasons[namespace, queue, reason_of(pod)] += 1
            elif not (placeholder or pod.spec.scheduling_gates):
                self.running[namespace, queue] += 1
        self.waiting = waiting_work(snapshot, gated)
        gangs = (gang_row(group, members[key]) for key, group in snapshot.pod_groups.items())
        self.gangs = sorted(gangs, key=live_first)
        self.reservations = sorted(map(booking_row, snapshot.reservations.values()), key=live_first)
        self.room = None if "nodes" in snapshot.denied else Room(nodes.values(), tenancies)
        # Each namespace with each queue that it uses.
        self.uses = {
            *(
                (name, found.queue)
                for name, found in membership.namespaces.items()
                if found.managed
            ),
            *self.running,
            *((namespace, queue) for namespace, queue, _ in self.reasons),
            *((row.namespace, row.queue) for row in (*self.gangs, *self.reservations)),
        }
