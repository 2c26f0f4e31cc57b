"""A shared claim is paid once while places change hands, however the watches interleave."""

import random

import msgspec
import pytest

from muster.api.resource_names import device_set
from muster.api.selectors import only_node
from muster.engine.state.nodes import Nodes
from support.devices import DEVICES, DRIVER, claim, device_class, resource_slice, sharing
from support.manifests import pod_template, reservation

TEMPLATE = {"cpu": 1, **sharing("shared")}


class Play:
    """Takes one random small step at a time. Each watch keeps its own order, and no more."""

    def __init__(self, model, seed, check=lambda: None):
        self.model, self.random, self.check = model, random.Random(seed), check
        (self.node,) = model.nodes(cpu=64)
        model.add(device_class(), resource_slice(self.node, small=1), claim("shared"))
        model.queue("team", max={DEVICES: 1})
        model.eager = False

    def run(self, steps):
        model = self.model
        moves = [self.deliver, self.deliver, lambda: model.write(1), model.schedule, self.allocate]
        for _ in range(steps):
            self.random.choice(moves)()
            self.check()

    def settle(self):
        for _ in range(2):
            self.model.settle()
            self.allocate()

    def deliver(self):
        events = self.model.events
        if events:
            kind = self.random.choice(sorted({event[0] for event in events}))
            first = next(event for event in events if event[0] == kind)
            events.remove(first)
            events.appendleft(first)
        self.model.deliver(1)

    def allocate(self):
        """As Kubernetes does: the claim has its device while a bound pod names it."""
        model, status = self.model, {}
        if any(p["spec"].get("nodeName") and "resourceClaims" in p["spec"] for p in model.live()):
            result = {"request": "gpu", "driver": DRIVER, "pool": self.node, "device": "gpu-0"}
            selector = msgspec.to_builtins(only_node(self.node))
            status = {"allocation": {"devices": {"results": [result]}, "nodeSelector": selector}}
        if model.get("shared", "ResourceClaim").get("status", {}) != status:
            model.get("shared", "ResourceClaim")["status"] = status
            model.edit("ResourceClaim", "shared")

    def reserve(self, places):
        self.model.add(reservation("room", places, template=pod_template(**TEMPLATE)))

    def assert_paid_once(self):
        free = self.model.engine.parts[Nodes].free[device_set(DRIVER)].sum()
        assert (self.model.used(resource=DEVICES), free) == (1, 0)


@pytest.mark.parametrize("seed", range(25))
def test_a_reservations_claim_is_paid_once_at_every_step_of_its_handovers(model, seed):
    play = Play(model, seed)
    places = play.random.choice([1, 2, 2, 3])
    play.reserve(places)
    play.run(40)
    play.settle()
    model.add(claim("own"))
    model.pod("rival", **sharing("own"))  # it would take what is left unpaid for a moment
    play.check, pods = play.assert_paid_once, list("abc"[:places])
    if play.random.random() < 0.3:
        model.gang("g", places, reservation="room", **TEMPLATE)
        pods = [f"g{n}" for n in range(places)]
    else:
        for name in pods:
            # One that does not name the claim may take the place that paid for it.
            plain = name != pods[-1] and play.random.random() < 0.2
            model.pod(name, reservation="room", **({"cpu": 1} if plain else TEMPLATE))
            play.run(play.random.choice([0, 5, 20, 60]))
    play.run(60)
    play.settle()
    assert model.running() == pods
    play.assert_paid_once()
    model.restart()
    play.settle()
    play.assert_paid_once()


@pytest.mark.parametrize("seed", range(25))
def test_pods_may_come_before_their_reservations_placeholders_are_seen(model, seed):
    play = Play(model, seed)
    play.reserve(2)
    for name in "ab":
        play.run(play.random.randrange(30))
        model.pod(name, reservation="room", **TEMPLATE)
    play.run(60)
    play.settle()
    assert model.running() == ["a", "b"]
    play.assert_paid_once()
