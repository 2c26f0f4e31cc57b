"""kube-scheduler picks the nodes of lone pods, and none that is lifted is left without one."""

import random

import pytest

from model.draws import HOST
from model.pods import is_pending, name_of
from muster.engine.model.decisions import Lift


def stranded(model):
    return [name_of(pod) for pod in model.live() if is_pending(pod)]


@pytest.mark.parametrize("seed", range(120))
def test_a_burst_of_mixed_pods_that_fills_the_nodes_strands_none(model, seed):
    draw = random.Random(seed)
    for _ in range(8):
        model.nodes(cpu=draw.choice([4, 8, 16]), gpu=draw.choice([1, 2, 4]))
    model.eager = model.auditing = False
    for number in range(30):
        model.pod(f"p{number}", cpu=draw.choice([1, 2, 4, 6]), gpu=draw.choice([None, 1, 1, 2]))
        if draw.random() < 0.5:
            model.deliver(draw.choice([None, 1, 2]))
        if draw.random() < 0.5:
            model.write(draw.choice([None, 1, 2]))
        if draw.random() < 0.3:
            model.schedule()
    model.settle()
    assert not stranded(model)


def test_a_pod_whose_planned_node_another_has_taken_keeps_the_room_that_is_left(model):
    model.nodes(2, cpu=1)
    model.scheduling = False
    model.pods("lifted", 2, cpu=1)
    model.pod("waiting", cpu=1)
    planned = {d.pod.name: d.node for d in model.log if isinstance(d, Lift)}
    model.edit("Pod", "lifted0", nodeName=planned["lifted1"])
    assert model.gated() == ["waiting"]


def test_no_pod_is_lifted_onto_the_node_where_one_that_it_repels_has_landed(model):
    model.nodes(2, cpu=2)
    model.queue("other")
    model.preempting = True
    apart = {"labelSelector": {}, "topologyKey": HOST}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}
    model.eager = False
    spread_out = model.pods("plain", 2, cpu=1)
    model.deliver()
    model.pod("loner", cpu=1, priority=1000, affinity=affinity, queue="other")
    model.settle()
    assert (model.running(), model.gated()) == (spread_out, ["loner"])
