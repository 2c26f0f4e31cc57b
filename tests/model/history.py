"""One seeded history in the making: the model, and what its events and checks must remember."""

import itertools
import math
import random
from collections import defaultdict

from model import promises
from model.cluster import Model
from model.draws import ORDERINGS, PLACEMENT, Draws
from model.pods import is_terminating, key_of
from muster.api.duration import parse_time
from muster.api.quantity import parse_resources

FEATURES = {
    **dict.fromkeys(PLACEMENT, 0.35),
    **dict.fromkeys(("limits", "guarantees", "gangs"), 0.75),
    **dict.fromkeys(("priorities", "durations", "reservations", "grace", "edits"), 0.5),
    **dict.fromkeys(("applications", "bookings", "outsiders", "restarts", "nodes", "lag"), 0.4),
    **dict.fromkeys(
        ("slots", "scale-up", "volumes", "budgets", "refusals", "namespaces", "stalls"), 0.25
    ),
    "replicas": 0.4,
}


class History:
    def __init__(self, seed):
        self.random = chance = random.Random(seed)
        features = {name for name, share in FEATURES.items() if chance.random() < share}
        self.draw = Draws(chance, features, chance.sample(ORDERINGS, chance.choice((1, 1, 2))))
        self.model = Model(nominate=chance.random() < 0.95)
        self.model.eager, self.model.preempting = False, True
        self.on_event = lambda name: None
        self.on_rest = lambda: None
        self.queues = []
        self.templates = {}  # of the pods that may still join a PodGroup or claim a Reservation
        self.owners = []  # controllers that replace their pods
        self.in_part_since = {}
        self.workloads = []  # Deployments, StatefulSets and DaemonSets
        self.highest_max = defaultdict(dict)
        self.lasting_parent = {}  # None once a queue has been moved or deleted
        self.node_kinds = [{}]  # the labels that an autoscaler's nodes can have, beside a zone
        self._numbers = itertools.count(1)

    def name(self, prefix):
        """The last letter keeps any name from being the start of another."""
        return f"{prefix}{next(self._numbers)}x"

    def some(self, items):
        """One of them at random, as a list that is empty if there are none."""
        items = list(items)
        return [self.random.choice(items)] if items else []

    def some_queue(self):
        return self.random.choice(self.queues[1:] * 3 + self.queues[:1])

    def set_queue(self, name, **spec):
        self.model.queue(name, **spec)
        spec = self.model.get(name, "Queue")["spec"]
        limits = parse_resources(spec.get("max", {}))
        if name not in self.queues:
            self.queues.append(name)
            self.highest_max[name], self.lasting_parent[name] = limits, spec.get("parent")
        highest = self.highest_max[name]
        self.highest_max[name] = {n: max(highest[n], limits.get(n, math.inf)) for n in highest}
        if spec.get("parent") != self.lasting_parent[name]:
            self.lasting_parent[name] = None

    def rest(self):
        """Let every event and write through, and check what must hold then."""
        self.model.settle()
        if sum(owner.sync() for owner in self.owners):
            self.model.settle()
        self.on_rest()
        self.check()

    def check(self):
        promises.no_gang_stays_in_part(self)
        promises.no_max_is_exceeded(self)
        promises.nothing_waits_for_room_that_is_there(self)

    def wait(self, seconds):
        """Terminating pods go when their grace ends."""
        model = self.model
        end = model.now + seconds
        while True:
            if model.events or model.writes:
                model.settle()
            leaving = {
                key_of(pod): parse_time(pod["metadata"]["deletionTimestamp"])
                for pod in model.objects["Pod"].values()
                if is_terminating(pod)
            }
            model.delete("Pod", *(key for key, due in leaving.items() if due <= model.now))
            if model.now >= end:
                return self.rest()
            model.wait(min([end, *(d for d in leaving.values() if d > model.now)]) - model.now)
