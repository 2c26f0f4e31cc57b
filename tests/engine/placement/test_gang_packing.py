"""Where the members of a gang go, together."""

import pytest

from support.manifests import pod_group

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def own_term(key):
    return {"labelSelector": {"matchLabels": {"muster.dev/pod-group": "g"}}, "topologyKey": key}


def test_a_gang_that_fits_only_in_sum_waits_for_another_node(model):
    model.nodes(2, cpu=5)
    model.gang("g", 3, cpu=3)
    assert (len(model.gated()), model.used()) == (3, 0)
    assert model.why("g0").reason == "ExceedsCluster"
    assert "room for 2 of its 3 pods" in model.why("g0").message
    model.nodes(cpu=5)
    assert (len(model.running()), model.status("g").phase) == (3, "Running")


@pytest.mark.parametrize(
    ("nodes", "sizes"),
    [([8] * 4, [2, 2, 2, 2, 8, 8, 8]), ([10, 10], [4, 4, 3, 3, 3, 3]), ([6, 7], [5, 3, 3, 2])],
)
def test_mixed_sizes_are_packed_exactly(model, nodes, sizes):
    for cpu in nodes:
        model.nodes(cpu=cpu)
    model.add(pod_group("g", len(sizes)))
    model.add(*(model.gated_pod(f"g{i}", cpu=cpu, group="g") for i, cpu in enumerate(sizes)))
    assert len(model.running()) == len(sizes)


def test_a_gang_is_packed_tightly_on_its_preferred_nodes(model):
    model.nodes(2)
    fast = model.nodes(3, labels={"fast": "yes"})
    term = {"matchExpressions": [{"key": "fast", "operator": "Exists"}]}
    preferred = {
        "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": term}]
    }
    pods = model.gang("g", 4, cpu=2, affinity={"nodeAffinity": preferred})
    (node,) = set(map(model.node_of, pods))
    assert node in fast


def test_one_worker_per_node_starts_whole_or_not_at_all(model):
    model.nodes(2)
    apart = {"podAntiAffinity": {REQUIRED: [own_term("kubernetes.io/hostname")]}}
    pods = model.gang("g", 3, cpu=1, affinity=apart)
    assert (model.running(), model.status("g").phase) == ([], "Infeasible")
    model.nodes()
    assert len(set(map(model.node_of, pods))) == 3


def test_all_in_one_zone_finds_the_zone_that_is_large_enough(model):
    model.nodes(2, cpu=2, labels={"zone": "a"})
    roomy = model.nodes(2, cpu=4, labels={"zone": "b"})
    pods = model.gang("g", 4, cpu=2, affinity={"podAffinity": {REQUIRED: [own_term("zone")]}})
    assert set(map(model.node_of, pods)) == set(roomy)
