"""Gangs that their pods declare, with no PodGroup written by the user."""

import json


def test_an_annotation_declares_a_gang_which_is_retired_after_its_pods(model):
    model.nodes()
    template = {"group": "g", "annotations": {"muster.dev/min-member": "2"}}
    model.pod("a", **template)
    assert model.why("a") == ("WaitingForMembers", "1 of 2 pods exist")
    model.pod("b", **template)
    assert model.running() == ["a", "b"]
    model.finish("a", "b")
    model.wait(61)
    assert model.objects["PodGroup"] == {}


def test_the_next_run_under_a_declared_name_is_a_gang_again(model):
    model.nodes(cpu=2)
    template = {"cpu": 1, "group": "g", "annotations": {"muster.dev/min-member": "2"}}
    model.finish(*model.pods("first", 2, owned=True, **template))
    model.pod("other", cpu=1)
    second = [model.gated_pod(f"second{index}", **template) for index in range(2)]
    for pod in second:
        pod["metadata"]["ownerReferences"] = [{"kind": "Job", "uid": "next", "controller": True}]
    model.add(*second)
    assert model.running() == ["other"]
    model.finish("other")
    assert model.running() == ["second0", "second1"]


def test_one_member_can_declare_the_whole_group(model):
    model.nodes()
    roles = [{"name": "driver"}, {"name": "executor", "minMember": 2, "resources": {"cpu": 2}}]
    spec = {"muster.dev/group-spec": json.dumps({"roles": roles})}
    model.pod("driver", cpu=1, group="g", role="driver", annotations=spec)
    assert (model.running(), model.used()) == (["driver"], 5)
