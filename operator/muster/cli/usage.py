"""The queue tree with what each level uses and waits for, implicit queues included."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from muster.api import names, objects
from muster.api.quantity import Resources, parse_resources
from muster.api.requests import effective_requests
from muster.cli.membership import Membership, is_gated, is_placeholder, refusal_in, state_of
from muster.cli.snapshot import Snapshot
from muster.engine.model.queues import Queue, borrowed
from muster.engine.model.unknown_resources import unknown_resources

UNREPORTED = "NotReported"  # the operator has written no reason on the pod yet


@dataclass
class QueueUsage:
    """Amounts and counts include descendants. CPU is in millicores."""

    name: str
    parent: str
    depth: int
    # Missing: it is named, but there is no such Queue. Unknown: the caller may not list Queues.
    source: Literal["Queue", "Implicit", "Missing", "Unknown"]
    state: Literal["Ready", "Paused", "Invalid", "Unknown"]
    problem: str
    ordering: str
    weight: float
    guaranteed: Resources
    max: Resources
    warning: str = ""  # about a limit that has no effect
    used: Counter[str] = field(default_factory=Counter)
    running: int = 0
    waiting: Counter[str] = field(default_factory=Counter)  # pods, by reason
    partial: bool = False  # only the caller's namespace is counted

    @property
    def borrowed(self) -> Resources:
        return borrowed(self.used, self.guaranteed)

    @property
    def devices(self) -> set[str]:
        """Those in use. They are too dear to leave out of view for want of a limit."""
        return {name for name in +self.used if "/" in name}


def queue_usage(snapshot: Snapshot, membership: Membership | None = None) -> list[QueueUsage]:
    """Each queue comes before its children, and siblings are in order of name."""
    membership = membership or Membership(snapshot)
    tree = membership.tree
    own: dict[Queue, list[objects.Pod]] = {}
    for pod in membership.managed_pods():
        if state_of(pod) not in ("Succeeded", "Failed"):
            own.setdefault(tree.named(membership.queue_of(pod)), []).append(pod)
    for name, namespace in membership.namespaces.items():
        if namespace.managed and snapshot.only_namespace in ("", name):
            tree.named(namespace.queue)
    rows: dict[Queue, QueueUsage] = {}
    pending = _children(tree.root)
    while pending:
        queue = pending.pop()
        rows[queue] = _row(queue, snapshot, membership)
        pending += _children(queue)
    for queue, pods in own.items():
        used, running, waiting = _count(pods)
        for row in (rows[level] for level in queue.path):
            row.used += used
            row.running += running
            row.waiting += waiting
    for row in rows.values():
        if row.partial and (view := snapshot.queues.get(row.name)):
            # The operator has counted the pods that this caller cannot see.
            row.used = Counter(parse_resources(view.status.used))
            row.running, row.partial = view.status.running_pods, False
            row.waiting = Counter({entry.reason: entry.pods for entry in view.status.waiting})
    return list(rows.values())


def _children(queue: Queue) -> list[Queue]:
    return [queue.children[name] for name in sorted(queue.children, reverse=True)]


def _row(queue: Queue, snapshot: Snapshot, membership: Membership) -> QueueUsage:
    policy, problem = queue.policy, membership.tree.problem(queue)
    row = QueueUsage(
        name=queue.name,
        parent=queue.parent.name if queue.parent else "",
        depth=len(queue.path) - 1,
        source="Queue" if queue.defined else "Implicit",
        state="Invalid" if problem else "Paused" if queue.paused_by else "Ready",
        problem=problem,
        ordering=policy.ordering,
        weight=policy.weight,
        guaranteed=policy.guaranteed,
        max=policy.max,
        partial=bool(snapshot.only_namespace),
    )
    if view := snapshot.queues.get(queue.name):
        remarks = (c for c in view.status.conditions if c.type == names.UNKNOWN_RESOURCE)
        row.warning = next((condition.message for condition in remarks), "")
    else:  # its limits come from queueDefaults or its namespace, and it has no status
        row.warning = unknown_resources(queue, snapshot.capacity)
    if "queues" in snapshot.denied:
        row.source = row.state = "Unknown"
    elif not (
        queue.defined or queue.name in snapshot.namespaces or "namespaces" in snapshot.denied
    ):
        row.source, row.state = "Missing", "Invalid"
        row.problem, row.guaranteed, row.max = f"queue {queue.name} does not exist", {}, {}
        row.warning = ""
    return row


def _count(pods: list[objects.Pod]) -> tuple[Counter[str], int, Counter[str]]:
    used, running, waiting = Counter[str](), 0, Counter[str]()
    for pod in pods:
        if is_gated(pod):
            reported = refusal_in(pod.status.conditions, names.ADMITTED_CONDITION)
            waiting[reported.reason if reported else UNREPORTED] += 1
        elif not pod.spec.scheduling_gates:
            used.update(effective_requests(pod.spec, pod.status))
            running += not is_placeholder(pod)
    return used, running, waiting
