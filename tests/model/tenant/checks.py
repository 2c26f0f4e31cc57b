"""What no tenant may do to the other queues, judged from manifests. Only CPU is ever short."""

from collections import Counter

from model.judge import find_room
from model.pods import (
    admitted_queue,
    bound_to,
    is_gated,
    is_live,
    is_place,
    is_terminating,
    key_of,
    requests,
)
from muster.api import names
from muster.api.duration import parse_duration, parse_time
from muster.api.quantity import parse_resources
from muster.engine.model.decisions import Lift
from support import manifests

# Rounds of preemption are a second apart, and a start can take more than one.
ALLOWANCE = 5


class Guarantees:
    """The owners' work is never evicted, and starts by the deadline if any evictions would do."""

    def __init__(self, model, owners, deadline):
        self.model, self.owners, self.deadline = model, owners, deadline
        self.expected = set()  # the owners' pods that they have not ended themselves
        self._due = {}

    def may_be_evicted(self, pod, message):
        queue = admitted_queue(pod)
        if queue != "team" and not is_terminating(pod):
            staying = [p for p in _charged(self.model, queue) if not is_terminating(p)]
            lifts = {w.pod.key for w in self.model.log if isinstance(w, Lift) and w.queue == queue}
            staying += [p for p in self.model.live() if is_gated(p) and key_of(p) in lifts]
            borrows = _cpu(*staying) > _amount(self.model, queue, "guaranteed")
            assert borrows, f"{key_of(pod)} is evicted within its guarantee: {message}"

    def look(self):
        pods = self.model.objects["Pod"]
        for key in self.expected:
            assert key in pods and is_live(pods[key]), f"{key} is evicted within its guarantee"
        waiting = [pods[key] for key in sorted(self.expected) if not bound_to(pods[key])]
        if not (waiting and find_room(self.model.objects, waiting, self._staying())):
            waiting = []  # guaranteed work is in its own way
        self._due = {
            key_of(pod): self._due.get(key_of(pod))
            or max(_created(pod) + self.deadline, self.model.now)
            for pod in waiting
        }

    def nothing_is_late(self):
        """Call when time has passed, before anything else happens."""
        for key, due in self._due.items():
            late = self.model.now > due + ALLOWANCE
            assert not late, f"{key} has missed its deadline: {self.model.describe(key)}"

    def _staying(self):
        """The owners' pods, and on each node as much of the others' as they are guaranteed."""
        staying, borrowed = [], Counter()
        for pod in filter(bound_to, self.model.live()):
            if admitted_queue(pod) in self.owners:
                staying.append((pod, bound_to(pod)))
            else:
                borrowed[admitted_queue(pod), bound_to(pod)] += _cpu(pod)
        for (queue, node), cpu in borrowed.items():
            if safe := min(cpu, _amount(self.model, queue, "guaranteed")):
                alike = [p for p in _charged(self.model, queue) if bound_to(p) == node]
                staying += [(self._rules_of(pod), node) for pod in alike]
                staying.append((manifests.pod("safe", namespace=queue, cpu=f"{safe}m"), node))
        return staying

    def _rules_of(self, pod):
        """With no requests. An empty place has the anti-affinity of the pod that is to come."""
        kind, name = _holder(pod)
        held_for = is_place(pod) and self.model.objects[kind].get(f"team/{name}")
        template = held_for["spec"].get("template", pod) if held_for else pod
        affinity = template["spec"].get("affinity", {})
        return pod | {"requests": {}, "spec": pod["spec"] | {"affinity": affinity}}


class Shares:
    """While its equal has overdue work, the tenant passes half of the room by one ask at most.

    Nothing is evicted to even out shares, so it may keep or regain what it had before that.
    """

    def __init__(self, model, tenant, peer):
        self.model, self.tenant, self.peer = model, tenant, peer
        self.contested = 0  # how often there was anything to check
        self._had = self._step = 0
        self._seen = set()

    def look(self):
        held = _charged(self.model, self.tenant)
        new = [pod for pod in held if key_of(pod) not in self._seen]
        self._seen.update(map(key_of, new))
        whole = sum(_allocatable(node) for node in self.model.objects["Node"].values())
        if not self._peer_waits():
            self._had, self._step = max(self._had, self._with_bookings(_cpu(*held), whole)), 0
            return
        self.contested += 1
        self._step = max([self._step, *(self._ask_of(pod, new) for pod in new)])
        # What is backfilled takes room that the peer could not have had.
        used = _cpu(*(p for p in held if names.BACKFILLED_ANNOTATION not in _marks(p)))
        fair = max(self._had, whole // 2) + self._step
        assert used <= fair, f"the tenant has {used}m of {whole}m while its equal waits"

    def excuse(self, cpu):
        """For what the kubelet gives a running pod, of which Muster is not asked."""
        self._had = max(self._had, _cpu(*_charged(self.model, self.tenant))) + cpu

    def _with_bookings(self, cpu, whole):
        """Plain pods could have taken the free room that it books while nobody waits."""
        for spec in (one["spec"] for one in self.model.objects["Reservation"].values()):
            if "startTime" in spec and 0 < parse_time(spec["startTime"]) - self.model.now < 3600:
                booked = spec["replicas"] * _cpu({"spec": spec["template"]["spec"]})
                cpu += booked if cpu + booked <= whole else 0
        return cpu

    def _peer_waits(self):
        queues = self.model.objects["Queue"]
        tenant, peer = (queues.get(name, {}).get("spec") for name in (self.tenant, self.peer))
        if tenant != peer or peer["parent"] not in (None, *queues):
            return False
        overdue = self.model.now - parse_duration(peer["overtakeFor"])
        theirs = (p for p in self.model.live() if p["metadata"]["namespace"] == self.peer)
        return any(is_gated(pod) and _created(pod) <= overdue for pod in theirs)

    def _ask_of(self, pod, new):
        """The CPU of all that was asked for as a whole with this pod, as a booking is too."""
        kind, name = _holder(pod)
        group = self.model.objects.get(kind, {}).get(f"{self.tenant}/{name}")
        spec = group["spec"] if group else {}
        if not group or (spec.get("mode") == "Trickle" and "startTime" not in spec):
            return _cpu(pod)
        return _cpu(*(other for other in new if _holder(other) == (kind, name)))


def _holder(pod):
    if is_place(pod):
        return tuple(_marks(pod)[names.HOLDER_ANNOTATION].split("/")[:2])
    labels = pod["metadata"]["labels"]
    if names.RESERVATION_LABEL in labels:
        return "Reservation", labels[names.RESERVATION_LABEL]
    return "PodGroup", labels.get(names.POD_GROUP_LABEL)


def _charged(model, queue):
    return [p for p in model.live() if admitted_queue(p) == queue and not _is_heir(p)]


def _is_heir(pod):
    return is_place(pod) and pod["spec"].get("schedulingGates")


def _cpu(*pods):
    return sum(requests(pod).get("cpu", 0) for pod in pods)


def _amount(model, queue, field):
    spec = model.objects["Queue"].get(queue, {}).get("spec", {})
    return parse_resources(spec.get(field, {})).get("cpu", 0)


def _allocatable(node):
    return parse_resources(node["status"]["allocatable"])["cpu"]


def _created(pod):
    return parse_time(pod["metadata"]["creationTimestamp"])


def _marks(pod):
    return pod["metadata"]["annotations"]
