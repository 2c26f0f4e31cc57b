"""kube-scheduler binds a native gang only whole, so no lift may wait for a member to be bound."""

import pytest

from muster.api import names
from support.manifests import pod_group, reservation

MEMBER = {"cpu": 1, "group": "g", "annotations": {names.NATIVE_GROUP_ANNOTATION: "g"}}
SPREAD = {
    "maxSkew": 1,
    "topologyKey": "kubernetes.io/hostname",
    "whenUnsatisfiable": "DoNotSchedule",
    "labelSelector": {"matchLabels": {names.POD_GROUP_LABEL: "g"}},
}


@pytest.fixture(autouse=True)
def bind_no_member_while_one_is_gated(model, monkeypatch):
    """As from 1.37, which is stricter than the permit stage."""
    schedule = model.schedule

    def schedule_whole_groups():
        pods = model.objects["Pod"]
        members = {
            k: p for k, p in pods.items() if names.POD_GROUP_LABEL in p["metadata"]["labels"]
        }
        blocked = any(pod["spec"].get("schedulingGates") for pod in members.values())
        hidden = {key: pods.pop(key) for key in members if blocked}
        try:
            return schedule()
        finally:
            pods.update(hidden)

    monkeypatch.setattr(model, "schedule", schedule_whole_groups)


def test_members_with_a_spread_are_lifted_together(model):
    model.nodes(3)
    model.add(pod_group("g", 3))
    model.pods("p", 3, topologySpreadConstraints=[SPREAD], **MEMBER)
    assert len({model.node_of(name) for name in model.running()}) == 3


@pytest.mark.parametrize("spec", [{}, {"topologySpreadConstraints": [SPREAD]}])
def test_members_take_their_places_in_one_round(model, spec):
    model.nodes(2, cpu=2)
    model.add(reservation("r", 4, cpu=1), pod_group("g", 4))
    model.pods("p", 4, reservation="r", **MEMBER, **spec)
    assert len(model.running("p")) == 4


def test_members_above_the_minimum_do_not_wait_for_it_to_be_bound(model):
    model.nodes()
    model.pods("p", 4, **MEMBER)
    model.add(pod_group("g", 2))
    assert len(model.running()) == 4


@pytest.mark.parametrize(
    ("text", "words"), [("g", "PodGroup g in scheduling.k8s.io"), ("w/g/0", "g of Workload w")]
)
def test_a_missing_original_is_named(model, text, words):
    model.nodes()
    model.pod("p", group="g", annotations={names.NATIVE_GROUP_ANNOTATION: text})
    assert words in model.why("p")[1]
