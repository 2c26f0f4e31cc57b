"""A DaemonSet's pod has one node, and so one flavor to pay in."""

import pytest

from model.workloads import DaemonSet, run
from muster.api.names import DAEMON_ANNOTATION
from support.manifests import GPU, MODEL, node, node_affinity, requirement

A100 = {"name": "a100"}


@pytest.fixture(autouse=True)
def _flavors(model):
    model.flavor("h100")
    model.flavor("a100")


@pytest.mark.parametrize("when_full", ["Wait", "ScaleUp"])
def test_it_takes_no_devices_in_a_flavor_that_its_queue_may_not_use(model, when_full):
    model.flavor("empty", 0)
    model.queue("team", flavors=[A100, {"name": "empty"}], whenFull=when_full)
    run(model, DaemonSet(model, "d", gpu=1))
    assert model.labels_of(model.running(), MODEL) == ["a100"]
    assert "queue team may not use h100" in model.describe("d-1")[1]


@pytest.mark.parametrize("guaranteed", [{}, {"cpu": 1}])
def test_without_devices_it_runs_in_every_flavor(model, guaranteed):
    model.queue("team", flavors=[A100])
    model.queue("other", guaranteed=guaranteed)
    run(model, DaemonSet(model, "d", cpu=1))
    assert model.labels_of(model.running(), MODEL) == ["h100", "a100"]


@pytest.mark.parametrize("most", [0, 1])
def test_one_that_is_seen_before_its_node_keeps_to_the_max_of_that_nodes_flavor(model, most):
    model.queue("team", flavors=[A100, {"name": "h100", "max": {GPU: most}}])
    pin = node_affinity({"matchFields": [requirement("metadata.name", "In", "new")]})
    model.pod("d", gpu=1, affinity=pin, annotations={DAEMON_ANNOTATION: "true"})
    model.add(node("new", {"pods": "9", GPU: "8"}, {MODEL: "h100"}))
    assert model.running() == ["d"] * most
    assert most or model.describe("d")[0] == "ExceedsQuota"
