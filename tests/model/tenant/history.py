"""One small history in which a hostile tenant shares a cluster with an owner and a peer.

The owners ask only for what they are guaranteed. The peer's Queue equals the tenant's.
"""

import itertools
import random

from model.cluster import Model
from model.draws import HOST, ORDERINGS, ZONE, Draws
from model.machinery import NAMESPACE
from model.pods import bound_to, is_terminating, key_of
from model.tenant.checks import Guarantees, Shares
from muster.api.duration import parse_time
from muster.engine.model.decisions import Evict
from support import manifests

TENANT, PEER, OWNERS = NAMESPACE, "peer", ("owner", "other")  # each a namespace and a Queue
PARENTS = (None, "top", "side")
PRIORITIES = {"low": -1, "plain": 0, "high": 1000}
DEADLINE = 40


class TenantHistory:
    def __init__(self, seed, audited=True):
        self.random = random.Random(seed)
        self.draw = Draws(self.random, set())
        self.model = model = Model()
        model.eager, model.preempting, model.refuse = False, True, self._api_server
        model.auditing = model.reporting = audited
        self.templates = []  # of the pods that may still join a PodGroup or claim a Reservation
        self.workloads = []
        self._numbers = itertools.count(1)
        count, self.node_size = self.draw.one((1, 4), (2, 2), (2, 4), (2, 4), (3, 2))
        self.capacity = count * self.node_size
        self.nodes = model.nodes(count, cpu=self.node_size, labels={ZONE: "east"})
        model.add(*itertools.starmap(manifests.priority_class, PRIORITIES.items()))
        self.specs = self._draw_queues(f"{DEADLINE}s")
        for name, spec in self.specs.items():
            model.queue(name, **spec)
            if name not in (TENANT, *PARENTS):
                model.namespace(name)
        self.owners = [name for name in OWNERS if name in self.specs]
        self.guarantees = Guarantees(model, self.owners, DEADLINE)
        self.shares = Shares(model, TENANT, PEER)

    def name(self, prefix):
        return f"{prefix}{next(self._numbers)}x"

    def some(self, items):
        """One of them at random, as a list that is empty if there are none."""
        items = list(items)
        return [self.random.choice(items)] if items else []

    def pods_of(self, namespace):
        return [pod for pod in self.model.live() if pod["metadata"]["namespace"] == namespace]

    def size(self):
        return self.draw.one(1, 1, 1, 2, self.node_size)

    def pin(self):
        return {HOST: self.draw.one(*self.nodes)}

    def rest(self):
        """Let every event and write through, let the controllers act, and check."""
        self.model.settle()
        for _ in range(3):
            if sum(workload.reconcile() for workload in self.workloads):
                self.model.settle()
        self.guarantees.look()
        self.shares.look()

    def wait(self, seconds):
        """A terminating pod uses all of its grace, unless it is on no node."""
        model, end = self.model, self.model.now + seconds
        if model.events or model.writes:
            self.rest()
        while model.now < end:
            leaving = {
                key_of(pod): parse_time(pod["metadata"]["deletionTimestamp"]) * bool(bound_to(pod))
                for pod in model.live()
                if is_terminating(pod)
            }
            model.now = max(min(end, model.engine.next_alarm, *leaving.values()), model.now)
            self.guarantees.nothing_is_late()
            model.delete("Pod", *(key for key, due in leaving.items() if due <= model.now))
            self.rest()

    def _draw_queues(self, deadline):
        one, whole = self.draw.one, self.capacity
        each = one(0, 0, 1)
        owed = one(whole - 2 * each, whole // 2)
        second = one(0, 0, owed // 2)
        overtake, parent = one("0s", "10s", "5m"), one(*PARENTS)
        equal = {
            "parent": parent,
            "guaranteed": {"cpu": each} if each else {},
            "overtakeFor": one("0s", "10s"),
            "ordering": one("Fifo", *ORDERINGS),
            "preemption": {
                "policy": one("Never", "Reclaim", "ReclaimAndPriority"),
                "delay": "5s",
                "deadline": one(None, deadline),
            },
        }
        specs = {"top": {"max": {"cpu": one(whole, owed + 2 * each)}}, "side": {}}
        for name, cpu in zip(OWNERS, (owed - second, second), strict=True):
            if cpu:
                specs[name] = {
                    "parent": one(None, "top"),
                    "guaranteed": {"cpu": cpu},
                    "overtakeFor": overtake,
                    "preemption": {"delay": one("0s", "15s"), "deadline": deadline},
                }
        return specs | {TENANT: equal, PEER: equal}

    def _api_server(self, write):
        """Its refusal. A pod that is deleted, and not evicted, is not asked about its budget."""
        pod = isinstance(write, Evict) and self.model.objects["Pod"].get(write.pod.key)
        if not pod:
            return None
        self.guarantees.may_be_evicted(pod, write.message)
        asks = write.grace is None and bound_to(pod) and write.pod.namespace == TENANT
        for budget in self.model.objects["PodDisruptionBudget"].values() if asks else ():
            selected = budget["spec"]["selector"]["matchLabels"]
            if selected.items() <= pod["metadata"]["labels"].items():
                return "it would violate the pod's disruption budget"
        return None
