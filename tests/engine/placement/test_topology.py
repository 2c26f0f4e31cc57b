"""Gangs, roles and Reservations within blocks and racks."""

from collections import Counter

import pytest

from model.machinery import START
from muster.api.duration import format_time
from muster.engine.groups.homes import Homes
from support.manifests import BLOCK, GPU, RACK, lasting, pod_group, reservation

INDEX = "batch.kubernetes.io/job-completion-index"
IN_A_RACK = {"topology": {"required": RACK}}
PAIRS = {"slices": {"size": 2, "required": RACK}}
ONE_A_NODE = {
    "labels": {"app": "g"},
    "affinity": {
        "podAntiAffinity": {
            "requiredDuringSchedulingIgnoredDuringExecution": [
                {
                    "labelSelector": {"matchLabels": {"app": "g"}},
                    "topologyKey": "kubernetes.io/hostname",
                }
            ]
        }
    },
}


def ranked(model, count, topology, order=None):
    model.add(pod_group("g", count, topology=topology))
    for rank in order or range(count):
        member(model, f"g{rank}", rank)
    return [f"g{rank}" for rank in range(count)]


def member(model, name, rank):
    return model.pod(name, group="g", gpu=8, labels={INDEX: str(rank)}, owned=True)


def on_node(model, rack, position, name, **template):
    nodes = [
        n for n, node in model.objects["Node"].items() if node["metadata"]["labels"][RACK] == rack
    ]
    return model.pod(name, nodeSelector={"kubernetes.io/hostname": nodes[position]}, **template)


@pytest.mark.parametrize(
    ("topology", "size", "expected"),
    [
        ({"required": RACK}, 1, {"d": 1}),
        ({"required": RACK}, 3, {"b": 3}),
        ({"required": RACK}, 4, {"a": 4}),
        ({"required": RACK}, 6, {None: 6}),
        ({"preferred": RACK}, 2, {"c": 2}),
        ({"preferred": RACK}, 7, {"a": 5, "c": 2}),
        ({"preferred": RACK}, 11, {"a": 5, "b": 3, "c": 2, "d": 1}),
        ({"preferred": "example.com/nowhere"}, 11, {"a": 5, "b": 3, "c": 2, "d": 1}),
        ({"required": BLOCK, "preferred": RACK}, 5, {"a": 5}),
        ({"required": BLOCK, "preferred": RACK}, 6, {"b": 3, "c": 2, "d": 1}),
        (PAIRS, 6, {"a": 4, "c": 2}),
        (PAIRS, 8, {"a": 4, "b": 2, "c": 2}),
        (PAIRS, 10, {None: 10}),
        ({"required": BLOCK, **PAIRS}, 6, {None: 6}),
    ],
)
@pytest.mark.parametrize("template", [{"gpu": 8}, {"gpu": 1, **ONE_A_NODE}], ids=["whole", "apart"])
def test_a_gang_gets_the_tightest_and_fewest_domains(model, topology, size, expected, template):
    model.racks("one", a=5)
    model.racks("two", b=3, c=2, d=1)
    assert (
        Counter(model.labels_of(model.gang("g", size, {"topology": topology}, **template), RACK))
        == expected
    )


def test_each_role_gets_its_own_rack_within_the_gangs_block(model):
    model.racks("one", a=4)
    model.racks("two", b=2, c=3)
    roles = [{"name": name, "minMember": n, **IN_A_RACK} for name, n in (("x", 2), ("y", 3))]
    model.add(pod_group("g", roles=roles, topology={"required": BLOCK}))
    pods = [
        *model.pods("x", 2, group="g", role="x", gpu=8),
        *model.pods("y", 3, group="g", role="y", gpu=8),
    ]
    assert model.labels_of(pods, RACK) == ["b", "b", "c", "c", "c"]
    assert model.get("x0")["spec"]["nodeSelector"] == {BLOCK: "two", RACK: "b"}


@pytest.mark.parametrize("topology", [{"preferred": RACK}, PAIRS])
def test_neighbouring_ranks_get_neighbouring_nodes_whatever_their_order_of_arrival(model, topology):
    for _ in range(4):
        model.racks(a=1, b=1)
    pods = ranked(model, 8, topology, order=(5, 2, 7, 0, 3, 6, 1, 4))
    assert model.labels_of(pods, RACK) == ["a"] * 4 + ["b"] * 4
    numbers = [int(model.node_of(name)[1:]) for name in pods]
    assert numbers == [*sorted(numbers[:4]), *sorted(numbers[4:])]


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("has_ranks", [False, True])
def test_a_replacement_gets_the_rack_of_its_slice(model, restart, has_ranks):
    model.racks(a=2, b=2)
    pods = ranked(model, 4, PAIRS) if has_ranks else model.gang("g", 4, {"topology": PAIRS}, gpu=8)
    (rack,), lost = model.labels_of(pods[3:], RACK), model.node_of(pods[3])
    model.delete("Node", lost)
    model.delete("Pod", pods[3])
    model.racks(c=2)
    if restart:
        model.restart()
    new = member(model, "new", 3) if has_ranks else model.pod("new", group="g", gpu=8)
    assert model.labels_of([new], RACK) == [None]
    model.racks(**{rack: 1})
    assert model.labels_of([new], RACK) == [rack]


def test_a_slice_that_is_lost_whole_comes_back_in_one_rack(model):
    model.racks(a=2, b=2)
    pods = ranked(model, 4, PAIRS)
    model.delete("Node", *map(model.node_of, pods[2:]))
    model.delete("Pod", *pods[2:])
    model.racks(c=1, d=2, e=1)
    model.eager = False
    new = [member(model, f"new{rank}", rank) for rank in (2, 3)]
    model.settle()
    assert model.labels_of(new, RACK) == ["d", "d"]


def test_a_later_member_prefers_the_gangs_rack(model):
    model.racks(a=3, b=1)
    model.gang("g", 2, {"topology": {"preferred": RACK}}, gpu=8)
    assert model.labels_of(model.pods("late", 2, group="g", gpu=8), RACK) == ["a", "b"]


def test_room_gathers_in_the_one_rack_that_is_nearest_to_empty(model):
    model.racks(a=2, b=2)
    model.queue("team", overtakeFor="0s")
    for name, gpus in (("a0", 4), ("a1", 4), ("b0", 6)):
        on_node(model, name[0], int(name[1]), name, gpu=gpus)
    gang = model.gang("g", 2, IN_A_RACK, gpu=8)
    assert model.labels_of(model.pods("small", 9, gpu=1), RACK) == ["a"] * 8 + [None]
    model.finish("b0")
    assert model.labels_of(gang, RACK) == ["b", "b"]


def test_backfill_and_the_estimate_keep_to_the_rack_that_is_free_first(model):
    model.racks(r1=3, r2=3)
    model.queue("team", overtakeFor="0s")
    on_node(model, "r1", 0, "long", gpu=1, **lasting(900))
    on_node(model, "r2", 0, "short", gpu=8, **lasting(300))
    model.gang("g", 3, IN_A_RACK, gpu=8)
    start, status = format_time(START + 300), model.status("g")
    assert (
        f"no rack has more than 2 of the 3 nodes needed; rack r2 will at {start}" in status.message
    )
    assert status.estimated_start == start
    assert model.labels_of(model.pods("slow", 3, gpu=8), RACK) == ["r1", "r1", None]
    assert model.labels_of([model.pod("quick", gpu=8, **lasting(200))], RACK) == ["r2"]


@pytest.mark.parametrize("by_role", [False, True])
def test_preemption_drains_the_one_rack_that_is_cheapest(model, by_role):
    model.racks(a=2, b=2, c=2)
    model.queue("owner", guaranteed={GPU: 16}, preemption={"delay": "0s"})
    for name, priority in (("a0", 0), ("a1", 9), ("b0", 1), ("b1", 1), ("c0", 0), ("c1", 5)):
        on_node(model, name[0], int(name[1]), name, gpu=8, priority=priority)
    spec = (
        {"roles": [{"name": "w", "minMember": 2, **IN_A_RACK}]}
        if by_role
        else {"minMember": 2, **IN_A_RACK}
    )
    model.add(pod_group("g", queue="owner", **spec))
    gang = model.pods("g", 2, group="g", role="w", gpu=8, priority=10)
    model.wait(5)
    assert model.evicted() == ["b0", "b1"] and model.labels_of(gang, RACK) == ["b", "b"]


def test_nothing_is_evicted_if_no_rack_can_be_cleared(model):
    model.racks(a=2, b=2)
    model.queue("owner", guaranteed={GPU: 16}, preemption={"delay": "0s"})
    for name, priority in (("a0", 0), ("a1", 9), ("b0", 0), ("b1", 9)):
        on_node(model, name[0], int(name[1]), name, gpu=8, priority=priority)
    model.gang("g", 2, {"queue": "owner", **IN_A_RACK}, gpu=8)
    model.wait(60)
    assert not model.evicted()


def test_a_booking_keeps_one_rack(model):
    model.racks(a=3, b=2)
    model.add(reservation("room", 2, gpu=8, startTime=format_time(START + 600), **IN_A_RACK))
    model.queue("other")
    assert model.labels_of(model.pods("p", 4, queue="other", gpu=8), RACK) == ["a"] * 3 + [None]
    model.wait(600)
    assert model.labels_of(model.pods("in", 2, gpu=8, reservation="room"), RACK) == ["b", "b"]


def test_a_trickle_begins_in_a_rack_that_can_hold_all_of_it(model):
    model.racks(a=1, b=3)
    busy = [on_node(model, "b", position, f"b{position}", gpu=8) for position in (0, 1)]
    model.add(reservation("room", 3, gpu=8, mode="Trickle", **IN_A_RACK))
    model.finish(*busy)
    assert model.labels_of(model.pods("in", 3, gpu=8, reservation="room"), RACK) == ["b"] * 3


def test_a_gang_takes_places_in_one_rack_of_a_reservation_that_has_several(model):
    model.racks(a=1, b=2, c=1)
    model.add(reservation("room", 4, gpu=8))
    gang = model.gang("g", 2, IN_A_RACK, gpu=8, reservation="room")
    assert model.labels_of(gang, RACK) == ["b", "b"]
    model.gang("h", 2, IN_A_RACK, gpu=8, reservation="room")
    assert f"has 1 of 4 free in one {RACK}" in model.describe("h0")[1]


@pytest.mark.parametrize(
    ("topology", "words"),
    [
        ({"required": "example.com/row"}, "no node has the label example.com/row"),
        ({"required": RACK}, "no rack has room for more than 6 of its 8 pods"),
        (
            {"slices": {"size": 4, "required": RACK}},
            "room for 1 of its 2 slices of 4 pods, each in one rack",
        ),
    ],
)
def test_a_topology_that_can_never_hold_is_told_at_once_and_blocks_nobody(model, topology, words):
    model.racks(a=3, b=1)
    model.queue("team", overtakeFor="0s")
    model.gang("g", 8, {"topology": topology}, gpu=4)
    assert model.describe("g0")[0] == "ExceedsCluster" and words in model.describe("g0")[1]
    assert len(model.pods("p", 4, gpu=8)) == len(model.running())


def test_a_preferred_label_that_no_node_has_is_reported_once(model):
    model.racks(a=1)
    model.gang("g", 2, {"topology": {"preferred": "example.com/row"}}, gpu=1)
    assert model.notices("UnknownTopology") == ["no node has the label example.com/row"]


def test_the_replacements_of_many_slices_read_the_gangs_home_once(model, monkeypatch):
    model.racks(**{f"r{number}": 2 for number in range(20)})
    pods = ranked(model, 40, PAIRS)
    racks, at_home, calls = model.labels_of(pods[::2], RACK), Homes._at_home, []
    model.finish(*pods[::2], phase="Failed")
    monkeypatch.setattr(Homes, "_at_home", lambda *args: calls.append(args) or at_home(*args))
    model.eager = False
    new = [member(model, f"new{rank}", rank) for rank in range(0, 40, 2)]
    model.settle()
    assert model.labels_of(new, RACK) == racks and len(calls) < 10


def test_a_role_keeps_away_from_one_that_was_placed_before_it_and_repels_it(model):
    model.racks(a=2)
    model.add(pod_group("g", roles=[{"name": name, **IN_A_RACK} for name in ("big", "small")]))
    model.pod("big", group="g", role="big", gpu=4, affinity=ONE_A_NODE["affinity"])
    model.pod("small", group="g", role="small", gpu=1, labels=ONE_A_NODE["labels"])
    assert len({model.node_of("big"), model.node_of("small")} - {None}) == 2


def relabel(model, node, rack):
    model.get(node, "Node")["metadata"]["labels"][RACK] = rack
    model.edit("Node", node)


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize(
    "topology", [{"required": RACK}, {"slices": {"size": 4, "required": RACK}}]
)
def test_later_members_follow_a_rack_that_is_relabelled(model, topology, restart):
    model.racks(a=2)
    model.gang("g", 2, {"topology": topology}, gpu=8)
    model.pod("waiting", group="g", gpu=8)
    for node in list(model.objects["Node"]):
        relabel(model, node, "z")
    if restart:
        model.restart()
    assert model.why("waiting").reason == "WaitingForNodes"
    model.racks(b=2, z=2)
    assert model.labels_of(["waiting", model.pod("late", group="g", gpu=8)], RACK) == ["z", "z"]


def test_a_gang_keeps_its_rack_when_one_of_its_nodes_leaves_it(model):
    model.racks(a=3, b=1)
    model.gang("g", 2, IN_A_RACK, gpu=8)
    relabel(model, model.node_of("g0"), "b")
    assert model.labels_of([model.pod("late", group="g", gpu=8)], RACK) == ["a"]
