"""`muster why` on flavors, topology and devices. What it advises works when it is followed."""

import json

import msgspec
import pytest

from model.commands import plain
from muster.api import names
from muster.api.duration import format_time
from muster.api.resource_names import class_resource
from muster.cli.why import view
from support.manifests import GPU, RACK, flavor, lasting, reservation

DEVICES = class_resource("gpu.example.com")


def wishing(flavors):
    return {"queue": "gpus", "annotations": {names.FLAVORS_ANNOTATION: flavors}}


def shown(model, answer):
    """Its text, and its JSON."""
    return plain(view.draw(answer, model.now, wide=False)), json.loads(msgspec.json.encode(answer))


def test_a_limit_names_its_flavor_and_a_free_flavor_is_advised(fleet):
    fleet.pods("full", 2, gpu=8, **wishing("h100"))
    fleet.pod("late", gpu=4, **wishing("h100"))
    text, document = shown(fleet, fleet.answer("late"))
    [limit] = document["limits"]
    assert (limit["resource"], limit["flavor"], limit["enough"]) == (GPU, "h100", "20")
    assert limit["usedBy"][0]["resources"] == {GPU: "8"}
    assert f"{GPU} of flavor h100 in queue gpus (its own): max 16, free 0, needed 4" in text
    assert f"Have max.{GPU} raised to 20 for flavor h100 in queue gpus." in text
    assert document["advice"][0] == "Add a100 to its flavors: it would start there now."
    assert fleet.running(fleet.pod("advised", gpu=4, **wishing("h100,a100")))


@pytest.mark.parametrize("kind", ["PodGroup", "Reservation"])
@pytest.mark.parametrize(("count", "advised"), [(3, [["a100"]]), (5, [])])
def test_a_group_is_advised_of_another_flavor_only_if_it_fits_there(fleet, kind, count, advised):
    spec = {"queue": "gpus", "flavors": ["h100"]}
    if kind == "PodGroup":
        fleet.gang("g", count, spec, gpu=8)
    else:
        fleet.add(reservation("g", count, gpu=8, **spec))
    answer = fleet.answer("g", kind)
    assert [one.flavors for one in answer.remedies if one.change == "AllowFlavor"] == advised


def test_each_flavor_has_its_node_fit(fleet):
    fleet.pods("full", 6, gpu=7, queue="gpus")
    fleet.pod("late", gpu=2, queue="gpus")
    text, document = shown(fleet, fleet.answer("late"))
    fits = [(fit["flavor"], fit["nodes"], fit["requests"]) for fit in document["nodes"]]
    assert fits == [("h100", 2, {GPU: "2"}), ("a100", 4, {GPU: "2"})]
    assert "0 of 4 nodes of flavor a100 could take a pod" in text
    assert "held back in each flavor" in text
    assert "to its flavors" not in text


def test_an_unknown_and_a_barred_flavor_are_told_apart(fleet):
    fleet.add(flavor("b200"))
    fleet.pod("lost", gpu=1, **wishing("h10,b200"))
    text, document = shown(fleet, fleet.answer("lost"))
    [cause] = document["causes"]
    assert (cause["unknownFlavors"], cause["barredFlavors"]) == (["h10"], ["b200"])
    assert "Correct the name h10" in text
    assert "Have b200 added to spec.flavors of queue gpus" in text
    assert "Name a flavor that its queue may use: h100, a100." in text
    assert "nodeSelector" not in text


def test_the_domain_that_is_short_and_when_it_will_have_room(fleet):
    for rack, seconds in (("r2", 600), ("r3", 7200)):
        fleet.pod(rack, gpu=8, queue="gpus", nodeSelector={RACK: rack}, **lasting(seconds))
    spec = {"queue": "gpus", "flavors": ["a100"], "topology": {"required": RACK}}
    fleet.gang("g", 2, spec, gpu=8)
    text, document = shown(fleet, fleet.answer("g", "PodGroup"))
    domain, at = document["causes"][0]["domain"], format_time(fleet.now + 600)
    assert (domain["label"], domain["most"], domain["needed"]) == (RACK, 1, 2)
    assert (domain["nextFree"], domain["nextFreeAt"]) == ("r2", at)
    assert f"the best has room for 1 of 2 pods; r2 will have room at {at}" in text
    assert "Make its required topology preferred" in text
    fleet.edit("PodGroup", "g", topology={"preferred": RACK})
    assert fleet.running("g") == ["g0", "g1"]


def test_a_topology_label_that_no_node_has(fleet):
    fleet.gang("g", 2, {"queue": "gpus", "topology": {"required": "rack"}}, gpu=1)
    answer = fleet.answer("g", "PodGroup")
    assert "no node has this label" in shown(fleet, answer)[0]
    assert answer.needs_a_change
    assert answer.advice == ["Correct rack in its topology, or have the nodes given that label."]


def test_claimed_devices_count_in_limits_and_on_nodes(fleet):
    fleet.devices(fleet.racks["r1"][0], 4)
    fleet.edit("Queue", "gpus", max={DEVICES: 4})
    fleet.pod("first", queue="gpus", **fleet.claim("three", 3))
    fleet.pod("late", queue="gpus", **fleet.claim("two", 2))
    text, document = shown(fleet, fleet.answer("late"))
    assert [(one["resource"], one["free"]) for one in document["limits"]] == [(DEVICES, "1")]
    assert document["nodes"][0]["requests"] == {DEVICES: "2"}
    assert "ruled out by too little free gpu.example.com devices" in text
