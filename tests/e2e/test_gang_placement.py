"""kube-scheduler binds a gang where it was planned, also when its members have rules."""

from collections import Counter

from support.manifests import job, pod, pod_group, pod_template, queue, requirement, reservation
from support.placeholders import placeholders, wait_demand, wait_held
from support.placement import HOST, ZONE, apart, near, spread

WORKER = {"app": "worker"}


def submit(cluster, size, *, scale_up=False, **template):
    cluster.create(queue("vision", whenFull="ScaleUp" if scale_up else "Wait"))
    cluster.create(pod_group("train", size, queue="vision"))
    cluster.create(job("train", size, group="train", labels=WORKER, **template))
    return cluster.wait_pods("train", size)


def started_by(cluster, members, key):
    """Wait for the members to run, and count them by that label of their nodes."""
    cluster.wait_running(members)
    nodes = (cluster.get("Node", cluster.node_of(name)) for name in members)
    return Counter(node["metadata"]["labels"][key] for node in nodes)


def assert_all_gated(cluster, members):
    cluster.settle()
    assert cluster.gated() == set(members)


def test_a_gang_that_fits_in_only_one_way_binds_whole(cluster):
    cluster.add_nodes(4, cpu=8)
    # Left to itself, kube-scheduler spreads the small pods and leaves no node for a large one.
    sizes = {f"small-{index}": 2 for index in range(4)} | {f"large-{n}": 8 for n in range(3)}
    cluster.create(pod_group("train", len(sizes)))
    for name, cpu in sizes.items():
        cluster.create(pod(name, cpu=cpu, group="train"))

    cluster.wait_running(sizes)
    assert len({cluster.node_of(name) for name in sizes if sizes[name] == 2}) == 1


def test_one_worker_per_node_waits_for_enough_nodes(cluster):
    cluster.add_nodes(2)
    members = submit(cluster, 3, cpu=1, affinity=apart(WORKER, HOST))
    assert_all_gated(cluster, members)

    cluster.add_nodes(1)
    assert len(started_by(cluster, members, HOST)) == 3


def test_all_in_one_zone_waits_for_a_zone_that_holds_them_all(cluster):
    cluster.add_nodes(1, cpu=8, labels={ZONE: "a"})
    cluster.add_nodes(2, cpu=4, labels={ZONE: "b"})
    members = submit(cluster, 3, cpu=4, affinity=near(WORKER, ZONE))
    assert_all_gated(cluster, members)

    cluster.add_nodes(1, cpu=4, labels={ZONE: "b"})
    assert started_by(cluster, members, ZONE) == {"b": 3}


def test_a_spread_gang_waits_until_its_skew_can_be_kept_and_then_binds_whole(cluster):
    for zone, cpu in (("a", 8), ("b", 8), ("c", 2)):
        cluster.add_nodes(1, cpu=cpu, labels={ZONE: zone})
    members = submit(cluster, 6, cpu=2, topologySpreadConstraints=[spread(WORKER, ZONE)])
    assert_all_gated(cluster, members)

    cluster.add_nodes(1, cpu=2, labels={ZONE: "c"})
    assert started_by(cluster, members, ZONE) == {"a": 2, "b": 2, "c": 2}
    assert not placeholders(cluster)


def test_a_gang_is_packed_tightly(cluster):
    cluster.add_nodes(4, cpu=4)
    assert sorted(started_by(cluster, submit(cluster, 4, cpu=2), HOST).values()) == [2, 2]


def test_a_gang_goes_to_the_nodes_that_it_prefers(cluster):
    for zone in "abc":
        cluster.add_nodes(1, labels={ZONE: zone})
    wish = {"weight": 1, "preference": {"matchExpressions": [requirement(ZONE, "In", "b")]}}
    affinity = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [wish]}}
    assert started_by(cluster, submit(cluster, 3, cpu=2, affinity=affinity), ZONE) == {"b": 3}


def test_one_worker_per_node_asks_an_autoscaler_for_a_node_each(cluster):
    members = submit(cluster, 3, scale_up=True, cpu=1, affinity=apart(WORKER, HOST))
    for missing in (3, 2, 1):
        wait_demand(cluster, missing)
        assert cluster.gated() == set(members)
        cluster.add_nodes(1)
    assert len(started_by(cluster, members, HOST)) == 3


def test_all_in_one_zone_asks_an_autoscaler_for_nodes_in_one_zone(cluster):
    members = submit(cluster, 3, scale_up=True, cpu=4, affinity=near(WORKER, ZONE))
    wait_demand(cluster, 3)
    cluster.add_nodes(1, cpu=4, labels={ZONE: "a"})
    wait_demand(cluster, 2)
    cluster.add_nodes(1, cpu=8, labels={ZONE: "b"})
    assert_all_gated(cluster, members)

    cluster.add_nodes(1, cpu=8, labels={ZONE: "a"})
    assert started_by(cluster, members, ZONE) == {"a": 3}


def test_a_spread_gang_asks_an_autoscaler_for_the_zone_that_is_short(cluster):
    cluster.add_nodes(1, cpu=8, labels={ZONE: "a"})
    cluster.add_nodes(1, cpu=1, labels={ZONE: "b"})
    rules = [spread(WORKER, ZONE)]
    members = submit(cluster, 4, scale_up=True, cpu=2, topologySpreadConstraints=rules)
    wait_demand(cluster, 3)
    assert cluster.gated() == set(members)

    cluster.add_nodes(1, cpu=4, labels={ZONE: "b"})
    assert started_by(cluster, members, ZONE) == {"a": 2, "b": 2}


def test_room_for_a_role_that_comes_later_is_held_one_to_a_node(cluster):
    cluster.add_nodes(3)
    rules = {"labels": WORKER, "affinity": apart(WORKER, HOST)}
    worker = {"name": "worker", "minMember": 3, "resources": {"cpu": 1}, **rules}
    cluster.create(pod_group("train", roles=[{"name": "driver"}, worker]))
    cluster.start("driver", cpu=1, group="train", role="driver")
    assert len({place["spec"]["nodeName"] for place in wait_held(cluster, 3)}) == 3

    cluster.create(job("worker", 3, cpu=1, group="train", role="worker", **rules))
    assert len(started_by(cluster, cluster.wait_pods("worker", 3), HOST)) == 3


def test_a_spread_gang_takes_over_a_spread_reservation(cluster):
    for zone in "abc":
        cluster.add_nodes(1, cpu=4, labels={ZONE: zone})
    shape = {"cpu": 2, "labels": WORKER, "topologySpreadConstraints": [spread(WORKER, ZONE)]}
    cluster.create(reservation("room", 6, template=pod_template(**shape)))
    wait_held(cluster, 6)

    members = [f"member-{index}" for index in range(6)]
    cluster.create(pod_group("train", 6))
    for name in members:
        cluster.create(pod(name, group="train", reservation="room", **shape))
    assert started_by(cluster, members, ZONE) == {"a": 2, "b": 2, "c": 2}
