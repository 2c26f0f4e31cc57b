"""Work that waits for the autoscaler in one flavor while room comes free in another."""

import pytest

from support.manifests import GPU, MODEL

H100, A100 = {"name": "h100"}, {"name": "a100"}


@pytest.fixture(autouse=True)
def autoscaled(model):
    model.flavor("h100", 0)
    model.flavor("a100", 0)
    model.queue("team", flavors=[H100, A100], whenFull="ScaleUp", max={GPU: 16})


def a100s(model, count):
    model.nodes(count, gpu=8, labels={MODEL: "a100"})


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("kind", ["gang", "pods"])
def test_it_takes_the_nodes_that_come_in_another_flavor(model, kind, restart):
    pods = getattr(model, kind)("g", 2, gpu=8)
    if restart:
        model.restart()
    a100s(model, 2)
    assert model.labels_of(pods, MODEL) == ["a100"] * 2 and not model.placeholders()


def test_it_takes_the_room_that_pods_leave_in_another_flavor(model):
    a100s(model, 2)
    model.queue("other")
    model.pod("busy", queue="other", gpu=8)
    pods = model.gang("g", 2, gpu=8)
    model.finish("busy")
    model.wait(2)
    assert model.labels_of(pods, MODEL) == ["a100"] * 2


@pytest.mark.parametrize(("nodes", "limit"), [(1, 16), (2, 8)])
def test_it_keeps_its_placeholders_if_the_other_lacks_room_or_quota(model, nodes, limit):
    model.queue("team", flavors=[H100, A100 | {"max": {GPU: limit}}])
    model.gang("g", 2, gpu=8)
    before = [place["metadata"]["name"] for place in model.placeholders()]
    a100s(model, nodes)
    model.wait(10)
    assert [place["metadata"]["name"] for place in model.placeholders()] == before != []


def test_a_lone_pod_that_gets_a_pod_group_is_counted_as_waiting_once(model):
    model.pods("p", 2, gpu=8)
    assert model.status("team", "Queue").waiting_pods == 2
