"""Roles, room held for pods that come later, and the life of a gang that has started."""

import json

from support.manifests import job, pod, pod_group, queue
from support.placeholders import placeholders, wait_held


def role(name, minimum, **resources):
    return {"name": name, "minMember": minimum} | ({"resources": resources} if resources else {})


def start_gang(cluster, size, **spec):
    members = [f"member-{index}" for index in range(size)]
    cluster.create(pod_group("train", size, **spec))
    for name in members:
        annotations = {"sandbox.muster.dev/stop-after": "60s"}
        template = {"annotations": annotations, "terminationGracePeriodSeconds": 60}
        cluster.create(pod(name, cpu=2, group="train", **template))
    cluster.wait_running(members)
    cluster.wait_phase("train", "Running", kind="PodGroup")
    return members


def test_an_annotation_declares_a_gang_whose_spare_members_follow_one_by_one(cluster):
    cluster.add_nodes(1)
    cluster.create(queue("vision", max={"cpu": "3"}))
    annotations = {"muster.dev/min-member": "2"}
    member = {"cpu": 1, "queue": "vision", "group": "train", "annotations": annotations}
    cluster.create(pod("a", **member))
    cluster.wait_status("PodGroup", "train", phase="Pending", minMember=2)
    assert cluster.is_gated("a")

    for name in "bcd":
        cluster.create(pod(name, **member))
    cluster.wait_running(["a", "b", "c"])
    cluster.wait_reason("d", "WaitingForQuota")
    cluster.finish("a")
    cluster.wait_running("d")


def test_of_two_drivers_only_the_one_whose_executor_has_quota_starts(cluster):
    cluster.add_nodes(1)
    cluster.create(queue("spark", max={"cpu": "2"}))
    roles = [role("driver", 1, cpu="1"), role("executor", 1, cpu="1")]
    for name in ("first", "second"):
        cluster.create(pod_group(name, queue="spark", roles=roles))
    cluster.settle()
    assert not placeholders(cluster), "a PodGroup holds nothing until its first pod exists"

    for name in ("first", "second"):
        cluster.create(pod(f"{name}-driver", cpu=1, group=name, role="driver"))
    cluster.wait_running("first-driver")
    cluster.wait_reason("second-driver", "WaitingForQuota")
    assert len(placeholders(cluster, "first")) == len(placeholders(cluster)) == 1

    cluster.start("first-executor", cpu=1, group="first", role="executor")
    assert not placeholders(cluster) and cluster.is_gated("second-driver")
    cluster.finish("first-executor")
    cluster.finish("first-driver")
    cluster.wait_running("second-driver")
    cluster.start("second-executor", cpu=1, group="second", role="executor")


def test_executors_take_their_room_as_they_arrive_ahead_of_an_older_outside_pod(cluster):
    cluster.add_nodes(3, cpu=4)
    roles = [role("driver", 1, cpu="4"), role("executor", 2, cpu="4")]
    cluster.create(pod_group("spark", roles=roles))
    cluster.start("driver", cpu=4, group="spark", role="driver")
    held = {place["spec"]["nodeName"] for place in placeholders(cluster)}
    outside = cluster.new_namespace(managed=False)
    cluster.create(pod("outsider", cpu=4), outside)
    cluster.wait_unschedulable("outsider", outside)

    taken = {cluster.start(name, cpu=4, group="spark", role="executor") for name in ("a", "b")}
    assert taken == held and not placeholders(cluster)
    assert cluster.node_of("outsider", outside) is None


def test_workers_start_before_a_launcher_whose_resources_are_stated(cluster):
    cluster.add_nodes(1)
    cluster.create(pod_group("mpi", roles=[role("worker", 4), role("launcher", 1, cpu="500m")]))
    cluster.create(job("worker", 4, cpu=1, group="mpi", role="worker"))
    cluster.wait_running(cluster.wait_pods("worker", 4))
    assert len(placeholders(cluster)) == 1

    cluster.start("launcher", cpu="500m", group="mpi", role="launcher")
    cluster.wait_status("PodGroup", "mpi", phase="Running", bound=5)


def test_a_replacement_gets_the_place_of_a_member_that_is_slow_to_stop(cluster):
    cluster.add_nodes(2, cpu=4)
    members = start_gang(cluster, 4)
    node = cluster.node_of(members[0])
    cluster.create(pod("other", cpu=2))

    cluster.delete("Pod", members[0])
    cluster.create(pod("replacement", cpu=2, group="train"))
    cluster.settle()
    cluster.delete("Pod", members[0], grace=0)
    cluster.wait_running("replacement")
    assert cluster.node_of("replacement") == node
    assert cluster.is_gated("other")


def test_a_lost_members_place_is_kept_for_its_replacement_but_not_for_ever(cluster):
    cluster.add_nodes(1, cpu=4)
    members = start_gang(cluster, 2)
    cluster.create(pod("other", cpu=2))

    cluster.delete("Pod", members[0], grace=0)
    wait_held(cluster, 1)
    cluster.start("replacement", cpu=2, group="train")
    assert cluster.is_gated("other")

    cluster.delete("Pod", "replacement", grace=0)
    wait_held(cluster, 1)
    cluster.wait_running("other")
    assert not placeholders(cluster)


def test_a_started_gang_is_not_asked_for_its_minimum_again_after_a_restart(cluster):
    cluster.add_nodes(1)
    for name in start_gang(cluster, 3)[1:]:
        cluster.finish(name)
        cluster.delete("Pod", name, grace=0)
    cluster.wait_status("PodGroup", "train", succeeded=2)
    cluster.restart_operator(kill=False)
    assert cluster.start("straggler", cpu=2, group="train")


def test_a_gang_whose_pods_have_all_finished_holds_nothing(cluster):
    cluster.add_nodes(1)
    cluster.create(queue("spark", max={"cpu": "3"}))
    roles = [role("driver", 1, cpu="1"), role("executor", 2, cpu="1")]
    cluster.create(pod_group("spark", queue="spark", roles=roles))
    cluster.start("driver", cpu=1, group="spark", role="driver")
    wait_held(cluster, 2)

    cluster.finish("driver")
    cluster.start("next", cpu=3, queue="spark")
    assert not placeholders(cluster)


def test_deleting_a_group_ends_its_hold_and_its_running_pods_stay_charged(cluster):
    cluster.add_nodes(1)
    cluster.create(queue("spark", max={"cpu": "3"}))
    roles = [role("driver", 1, cpu="1"), role("executor", 2, cpu="1")]
    cluster.create(pod_group("spark", queue="spark", roles=roles))
    cluster.start("driver", cpu=1, group="spark", role="driver")

    cluster.delete("PodGroup", "spark")
    cluster.start("next", cpu=2, queue="spark")
    cluster.create(pod("too-much", cpu="500m", queue="spark"))
    cluster.settle()
    assert cluster.is_gated("too-much") and cluster.phase("driver") == "Running"
    wait_held(cluster, 0)


def test_a_gang_above_its_max_says_so_holds_nothing_and_starts_once_it_is_raised(cluster):
    cluster.add_nodes(1)
    cluster.create(queue("spark", max={"cpu": 1}))
    roles = [role("driver", 1, cpu="500m"), role("executor", 2, cpu="500m")]
    manifest = json.dumps(pod_group("spark", queue="spark", roles=roles))
    numbers = "needs 1500m cpu, but the max of queue spark is 1"
    assert numbers in cluster.kubectl("apply", "--filename=-", stdin=manifest).stderr
    cluster.create(pod("driver", cpu="500m", group="spark", role="driver"))

    assert numbers in cluster.wait_status("PodGroup", "spark", phase="Infeasible")["message"]
    cluster.wait_reason("driver", "ExceedsQuota", saying=numbers)
    assert numbers in cluster.wait_event("PodGroup", "spark", "Infeasible")["message"]
    cluster.start("other", cpu=1, queue="spark")
    assert not placeholders(cluster)

    cluster.patch("Queue", "spark", {"spec": {"max": {"cpu": "2500m"}}})
    cluster.wait_running("driver")
    assert len(placeholders(cluster)) == 2


def test_an_ancestors_max_and_the_cluster_make_a_gang_infeasible_too(cluster):
    cluster.add_nodes(1, cpu=4)
    cluster.create(queue("research", max={"memory": "1Gi"}))
    cluster.create(queue("vision", parent="research"))
    default = {"metadata": {"annotations": {"muster.dev/queue": "vision"}}}
    cluster.patch("Namespace", cluster.namespace, default)
    cluster.create(pod_group("three", roles=[role("worker", 3, memory="500M")]))
    numbers = "needs 1500M memory, but the max of queue research (above queue vision) is 1Gi"
    assert numbers in " ".join(cluster.warnings)
    cluster.create(pod_group("two", roles=[role("worker", 2, memory="500M")]))
    assert not cluster.warnings
    cluster.create(pod_group("wide", roles=[role("worker", 3, cpu="2")]))
    cluster.create(pod("three", memory="500M", group="three", role="worker"))
    cluster.create(pod("wide", cpu=2, group="wide", role="worker"))
    cluster.start("two", memory="500M", group="two", role="worker")

    cluster.wait_reason("three", "ExceedsQuota", saying=numbers)
    cluster.wait_reason("wide", "ExceedsCluster", saying="6 cpu")
    for name in ("three", "wide"):
        cluster.wait_phase(name, "Infeasible", kind="PodGroup")
        cluster.wait_event("PodGroup", name, "Infeasible")
        assert not placeholders(cluster, name)
