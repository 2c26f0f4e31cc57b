"""Pods that ask for devices are packed, and the others keep off those nodes."""

import pytest

from model.writes import summarize
from support.manifests import MODEL


def writes(model, name):
    actions = (summarize(decision) for decision in model.log)
    return [one.action for one in actions if one.subject == f"team/{name}"]


@pytest.mark.parametrize(
    ("placement", "template", "nodes"),
    [
        (None, {"gpu": 1}, 1),
        ("Scheduler", {"gpu": 1}, 8),
        ("PackDevices", {}, 8),
        ("Pack", {}, 1),
    ],
)
def test_placement_says_which_pods_are_packed(model, placement, template, nodes):
    model.nodes(8, cpu=64, gpu=8)
    model.queue("team", placement=placement)
    pods = model.pods("p", 8, cpu=1, **template)
    assert len(set(map(model.node_of, pods))) == nodes
    assert writes(model, "p0") == ["Nominate"] * (nodes == 1) + ["Lift"]


@pytest.mark.parametrize("greedy", [{"cpu": 28}, {"memory": "28Gi"}])
def test_a_pod_does_not_take_the_cpu_or_memory_that_free_gpus_need(model, greedy):
    model.nodes(2, cpu=64, memory="64Gi", gpu=8)
    first = model.pod("first", gpu=2, cpu=32, memory="32Gi")
    assert model.node_of(model.pod("greedy", gpu=1, **greedy)) != model.node_of(first)


def test_a_pod_without_gpus_takes_a_node_whose_gpus_are_in_use(model):
    model.nodes(2, cpu=64, gpu=8)
    model.queue("team", placement="Pack")
    model.pod("part", gpu=1, cpu=32)
    full = model.pod("full", gpu=8, cpu=1)
    assert model.node_of(model.pod("plain", cpu=30)) == model.node_of(full)


@pytest.mark.parametrize(
    ("count", "labels", "expected"),
    [(70, {MODEL: "h100"}, ["Lift"]), (2, {}, ["Lift"]), (70, {}, ["Nominate", "Lift"])],
)
def test_keeping_off_gpu_nodes_costs_a_nomination_only_if_no_label_tells(
    model, count, labels, expected
):
    model.nodes(count, cpu=64, gpu=8, labels=labels)
    (plain,) = model.nodes(cpu=2)
    assert model.node_of(model.pod("p", cpu=2)) == plain and writes(model, "p") == expected
    assert model.node_of(model.pod("overflow", cpu=2)) not in (None, plain)
