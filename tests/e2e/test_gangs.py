"""A PodGroup starts whole or not at all."""

from support.manifests import job, pod, pod_group, queue


def test_a_gang_that_fits_only_in_sum_stays_gated_until_a_node_joins(cluster):
    cluster.add_nodes(2, cpu=5)
    cluster.create(pod_group("train", 3))
    cluster.create(job("train", 3, cpu=3, group="train"))
    members = cluster.wait_pods("train", 3)
    cluster.wait_reason(members[0], "ExceedsCluster", saying="room for 2 of its 3 pods")
    assert cluster.gated() == set(members)

    cluster.add_nodes(1, cpu=5)
    cluster.wait_running(members)
    cluster.wait_phase("train", "Running", kind="PodGroup")


def test_a_gang_that_fits_in_only_one_way_binds_whole(cluster):
    cluster.add_nodes(4, cpu=8)
    # Left to itself, kube-scheduler spreads the small pods and leaves no node for a large one.
    sizes = {f"small-{index}": 2 for index in range(4)} | {f"large-{n}": 8 for n in range(3)}
    cluster.create(pod_group("train", len(sizes)))
    for name, cpu in sizes.items():
        cluster.create(pod(name, cpu=cpu, group="train"))

    cluster.wait_running(sizes)
    assert len({cluster.node_of(name) for name in sizes if sizes[name] == 2}) == 1


def test_an_incomplete_gang_costs_nothing_and_starts_with_its_last_member(cluster):
    cluster.add_nodes(1)
    cluster.create(queue("vision", max={"cpu": "2"}))
    cluster.create(pod_group("train", 2, queue="vision"))
    cluster.create(pod("first", cpu=1, group="train"))
    cluster.wait_reason("first", "WaitingForMembers", saying="1 of 2")
    cluster.start("lone", cpu=2, queue="vision")
    cluster.finish("lone")

    cluster.create(pod("second", cpu=1, group="train"))
    cluster.wait_running(["first", "second"])


def test_no_member_starts_until_there_is_quota_for_all(cluster):
    cluster.add_nodes(1)
    cluster.create(queue("vision", max={"cpu": "3"}))
    cluster.start("lone", cpu=1, queue="vision")
    cluster.create(pod_group("train", 3, queue="vision"))
    cluster.create(job("train", 3, cpu=1, group="train"))
    members = cluster.wait_pods("train", 3)
    cluster.wait_reason("train", "WaitingForQuota", kind="PodGroup")
    assert cluster.gated() == set(members)

    cluster.finish("lone")
    cluster.wait_running(members)
    cluster.wait_used("vision", 3)
