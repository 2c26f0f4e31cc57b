"""Whose turn it is, with the real scheduler placing what Muster lets through."""

from collections import Counter

from support.manifests import job, pod, queue
from support.placement import HOST

STATE = "muster.dev/application-state"


def running(cluster):
    return cluster.list("Pod", fields="status.phase=Running")


def wait_split(cluster, label, expected):
    """Wait until the running pods, counted by that label, are exactly these."""

    def matches():
        assert Counter(p["metadata"]["labels"][label] for p in running(cluster)) == expected
        return True

    cluster.eventually(matches, what=f"the running pods to be {expected}")


def wait_applications(cluster, name, **states):
    def listed():
        found = {a["id"]: a for a in cluster.get("Queue", name)["status"]["applications"]}
        assert {key: found[key]["state"] for key in found} == states
        return found

    return cluster.eventually(listed, what=f"queue {name} to list {states}")


def wait_nominated(cluster, name):
    return cluster.eventually(lambda: cluster.get("Pod", name)["status"]["nominatedNodeName"])


def application(name, **template):
    """The pod `a-driver` belongs to the application `a`."""
    return pod(name, cpu=1, labels={"applicationId": name.split("-")[0]}, **template)


def test_weights_1_and_3_settle_at_a_quarter_and_three_quarters(cluster):
    cluster.add_nodes(2, cpu=4)
    cluster.create(queue("light", weight=1))
    cluster.create(queue("heavy", weight=3))
    cluster.create(job("light", 16, cpu=1, queue="light"))
    wait_split(cluster, "job-name", {"light": 8})
    cluster.create(job("heavy", 16, cpu=1, queue="heavy"))
    cluster.wait_status("Queue", "heavy", waitingPods=16)

    for _ in range(2):
        for ending in running(cluster):
            cluster.finish(ending["metadata"]["name"])
        wait_split(cluster, "job-name", {"light": 2, "heavy": 6})


def test_a_parents_limit_on_applications_lets_a_running_one_grow(cluster):
    cluster.add_nodes(1)
    cluster.create(queue("top", maxRunningApplications=1))
    cluster.create(queue("left", parent="top"))
    cluster.create(queue("right", parent="top"))
    cluster.create(application("a-0", queue="left"))
    cluster.wait_running("a-0")
    cluster.create(application("b-0", queue="right"))
    cluster.create(application("a-1", queue="left"))
    cluster.wait_running("a-1")
    cluster.wait_reason("b-0", "WaitingForTurn", saying="maxRunningApplications is 1")

    cluster.finish("a-0")
    cluster.finish("a-1")
    cluster.wait_running("b-0")


def test_one_application_at_a_time_is_starting_and_a_restart_keeps_the_states(cluster):
    cluster.add_nodes(1)
    cluster.create(queue("spark", ordering="StateAware"))
    for name in ("a-driver", "b-driver", "c-driver"):
        cluster.create(application(name, queue="spark"))
    cluster.wait_reason("b-driver", "WaitingForTurn", saying="is Starting")
    wait_applications(cluster, "spark", a="Starting")

    cluster.create(application("a-executor", queue="spark"))
    cluster.wait_running(["a-executor", "b-driver"])
    cluster.eventually(lambda: cluster.get("Pod", "a-driver")["metadata"]["annotations"][STATE])
    # Only the annotation now tells a from an application that never had a second pod.
    cluster.delete("Pod", "a-executor", grace=0)
    cluster.restart_operator()

    cluster.create(application("b-executor", queue="spark"))
    cluster.wait_running(["b-executor", "c-driver"])
    wait_applications(cluster, "spark", a="Running", b="Running", c="Starting")


def test_a_driver_without_executors_is_starting_only_until_the_timeout(cluster):
    cluster.add_nodes(1)
    cluster.create(queue("spark", ordering="StateAware", startingTimeout="4s"))
    cluster.create(application("a-driver", queue="spark"))
    cluster.create(application("b-driver", queue="spark"))
    cluster.wait_reason("b-driver", "WaitingForTurn", saying="startingTimeout")
    cluster.wait_running("b-driver")


def test_a_pod_with_a_generated_id_delays_nobody_and_shows_the_tag(cluster):
    cluster.add_nodes(1)
    cluster.create(queue("spark", ordering="StateAware"))
    cluster.create(pod("huge", cpu=100, queue="spark", labels={"applicationId": "huge"}))
    plain = cluster.create(pod("plain", cpu=1, queue="spark"))["metadata"]["labels"]
    cluster.create(application("a-driver", queue="spark"))
    cluster.wait_running(["plain", "a-driver"])

    generated = plain["applicationId"]
    listed = wait_applications(cluster, "spark", a="Starting", **{generated: "Running"})
    assert listed[generated]["tags"] == {"application.stateaware.disable": "true"}
    assert not listed["a"].get("tags")


def test_small_pods_stay_off_the_node_that_is_being_drained_across_a_restart_too(cluster):
    (large,) = cluster.add_nodes(1, cpu=16, gpu=2)
    (small,) = cluster.add_nodes(1, cpu=4)
    cluster.create(queue("vision", overtakeFor="1s"))
    cluster.start("tenant", cpu=1, gpu=1)
    cluster.start("filler", cpu=1, nodeSelector={HOST: small})
    outside = cluster.new_namespace(managed=False)
    assert cluster.start("control", outside, cpu=1) == large, "left alone, the emptier node wins"
    cluster.finish("control", outside)

    cluster.create(pod("whole-node", cpu=16, gpu=2, queue="vision"))
    assert wait_nominated(cluster, "whole-node") == large
    # A nomination does not keep a pod of higher priority away, so this one has to be steered.
    cluster.add_priority_class("urgent", 100)
    assert cluster.start("first", cpu=1, priorityClassName="urgent") == small
    assert cluster.start("second", cpu=1) == small

    cluster.restart_operator()
    assert cluster.start("third", cpu=1) == small
    cluster.create(pod("fourth", cpu=1))
    cluster.wait_reason("fourth", "WaitingForTurn", saying="is kept for earlier work")

    cluster.finish("tenant")
    cluster.wait_running("whole-node")
    assert cluster.gated() == {"fourth"}
