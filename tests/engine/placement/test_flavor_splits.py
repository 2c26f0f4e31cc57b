"""Gangs with more ways to give their roles flavors than are listed."""

import pytest

from support.manifests import GPU, MODEL, pod_group


def gang_of_roles(model, count):
    roles = [{"name": f"r{number}"} for number in range(count)]
    model.add(pod_group("g", roles=roles))
    return [model.pod(role["name"], group="g", role=role["name"], gpu=8) for role in roles]


@pytest.mark.parametrize("short", ["nodes", "quota"])
def test_many_roles_are_split_over_flavors(model, short):
    for name in ("h100", "a100"):
        model.flavor(name, 7 if short == "nodes" else 14)
    limits = {"max": {GPU: 56}} if short == "quota" else {}
    model.queue("team", flavors=[{"name": name, **limits} for name in ("h100", "a100")])
    assert sorted(model.labels_of(gang_of_roles(model, 14), MODEL)) == ["a100"] * 7 + ["h100"] * 7


def test_many_roles_that_no_split_can_hold_are_told_so(model):
    model.flavor("h100", 7)
    model.flavor("a100", 7)
    assert model.why(gang_of_roles(model, 15)[0]).reason == "ExceedsCluster"
