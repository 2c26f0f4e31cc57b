"""A pod's manifest can be applied again after the lift has pinned it to a flavor and a domain."""

import pytest

from muster.api import names
from support.manifests import node_affinity, pod, requirement

ADMITTED = {"annotations": {names.ADMITTED_QUEUE_ANNOTATION: "q"}}
OWN, GPU, NEW = ({"key": key, "operator": "Exists"} for key in ("own", "gpu", "new"))
ZONE, RACK = requirement("zone", "In", "a"), requirement("rack", "In", "1")
PINNED = {
    "nodeSelector": {"own": "yes", "gpu": "H100"},
    "tolerations": [GPU, OWN],
    "affinity": node_affinity({"matchExpressions": [ZONE, RACK]}),
}
LIFTED = pod("p", **ADMITTED, **PINNED)


def update(webhook, change):
    return webhook.mutate(pod("p", **ADMITTED, **PINNED | change), old=LIFTED)


@pytest.mark.parametrize(
    "change",
    [
        {"nodeSelector": {"own": "yes"}},
        {"tolerations": [OWN]},
        {"affinity": node_affinity({"matchExpressions": [ZONE]})},
        {"affinity": {}},
    ],
)
def test_what_the_manifest_lacks_is_kept(webhook, change):
    answer = update(webhook, change)
    [warning] = answer.warnings
    assert answer.object == LIFTED and warning.startswith(f"spec.{next(iter(change))}: kept")


def test_a_new_toleration_is_added_beside_the_flavors(webhook):
    answer = update(webhook, {"tolerations": [OWN, NEW]})
    assert answer.object["spec"]["tolerations"] == [OWN, NEW, GPU]


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"nodeSelector": {"own": "no"}},
        {"tolerations": [GPU, OWN | {"tolerationSeconds": 5}]},
        {"affinity": node_affinity({"matchExpressions": [requirement("zone", "In", "b")]})},
    ],
)
def test_a_real_change_is_left_to_kubernetes(webhook, change):
    assert update(webhook, change).patch == []


def test_a_pod_that_was_never_lifted_is_left_alone(webhook):
    assert webhook.mutate(pod("p"), old=pod("p", **PINNED)).patch == []
