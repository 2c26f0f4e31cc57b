"""`muster why` names every real cause, and what it advises works when it is followed."""

import pytest

from model.cluster import Model
from model.commands import plain, why
from muster.cli.why import view
from support import manifests
from support.manifests import GPU

HOST = "kubernetes.io/hostname"
OURS = {"app": "train"}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def taint(key):
    return {"key": key, "value": "yes", "effect": "NoSchedule"}


def term(kind, labels=OURS, key=HOST):
    return {kind: {REQUIRED: [{"topologyKey": key, "labelSelector": {"matchLabels": labels}}]}}


def remedies(answer):
    return [(one.change, one.constraint or one.taints) for one in answer.remedies]


def kinds(answer):
    return [(cause.kind, cause.queue) for cause in answer.causes]


SPREAD = {
    "maxSkew": 1,
    "minDomains": 9,
    "topologyKey": HOST,
    "whenUnsatisfiable": "DoNotSchedule",
    "labelSelector": {"matchLabels": OURS},
}
PORT = {"name": "main", "resources": {"requests": {GPU: "4"}}, "ports": [{"hostPort": 80}]}
OWN_RULES = {
    "its pod affinity": {"affinity": term("podAffinity")},
    "its pod anti-affinity": {"affinity": term("podAntiAffinity")},
    "its topology spread": {"topologySpreadConstraints": [SPREAD]},
    "host port": {"containers": [PORT]},
}


@pytest.fixture
def model():
    return Model()


@pytest.mark.parametrize(("rule", "spec"), OWN_RULES.items(), ids=OWN_RULES)
@pytest.mark.parametrize(("name", "kind"), [("g", "PodGroup"), ("g0", "Pod")])
def test_a_gang_blocked_by_its_own_rule_is_told_so_and_not_of_a_useless_taint(
    model, rule, spec, name, kind
):
    model.nodes(2, gpu=8)
    model.nodes(taints=[taint("control-plane")])
    model.gang("g", 4, gpu=4, labels=OURS, **spec)
    message = model.why("g0").message
    assert rule in message.partition("would fit but for")[2]
    assert "taint" not in message
    answer = why(model, name, kind)
    assert ("Loosen", rule) in remedies(answer)
    assert {one.change for one in answer.remedies} <= {"Loosen", "RequestLess"}
    assert "Tolerate" not in " ".join(answer.advice)


def test_of_two_rules_only_the_one_in_the_way_is_named(model):
    model.nodes(2, gpu=8, labels={"zone": "a"})
    affinity = term("podAffinity", key="zone") | term("podAntiAffinity")
    model.gang("g", 4, gpu=4, labels=OURS, affinity=affinity)
    assert "would fit but for its pod anti-affinity." in model.why("g0").message
    assert remedies(why(model, "g0")) == [("Loosen", "its pod anti-affinity")]


def test_a_gang_that_fits_one_node_only_when_it_is_empty_may_wait_or_loosen(model):
    model.nodes(2, cpu=4)
    model.pods("busy", 2, cpu=3)
    model.gang("g", 2, cpu=1, labels=OURS, affinity=term("podAffinity"))
    assert model.why("g0") == (
        "WaitingForNodes",
        "no room for this gang: its 2 pods would fit but for its pod affinity",
    )
    changes = [change for change, _ in remedies(why(model, "g0"))]
    assert changes == ["Wait", "RequestLess", "Loosen"]


def test_affinity_is_not_blamed_for_a_pod_that_is_too_large(model):
    model.nodes(2)
    model.pod("p", cpu=64, affinity=term("podAffinity"))
    assert "2 short of cpu" in model.why("p").message
    assert remedies(why(model, "p")) == [("RequestLess", [])]


def test_affinity_to_another_role_is_not_blamed_for_a_lack_of_room(model):
    model.nodes(2, cpu=4, labels={"zone": "a"})
    model.add(manifests.pod_group("g", 4))
    model.pod("head", group="g", cpu=1, labels=OURS)
    model.pods("worker", 3, group="g", cpu=3, affinity=term("podAffinity", key="zone"))
    assert "room for 2 of its 3 pods" in model.why("head").message
    assert "affinity" not in model.why("head").message


def test_a_pod_whose_company_is_missing_is_not_told_to_wait_for_room(model):
    model.nodes(2)
    model.pod("p", cpu=1, affinity=term("podAffinity"))
    assert "ScaleUp" not in model.why("p").message
    assert why(model, "p").advice[0].startswith("Loosen its pod affinity")
    assert not any("nodes added" in line or "Wait" in line for line in why(model, "p").advice)


@pytest.mark.parametrize(("pods", "needed"), [(1, ["a"]), (2, ["a", "b", "c"])])
def test_the_taints_that_are_advised_are_enough(model, pods, needed):
    model.nodes(taints=[taint("no-gpus")])
    model.nodes(gpu=8, taints=[taint("b"), taint("c")])
    model.nodes(gpu=8, taints=[taint("a")])
    model.gang("g", pods, gpu=8)
    [remedy] = [one for one in why(model, "g0").remedies if one.change == "Tolerate"]
    assert sorted(remedy.taints) == [f"{key}=yes:NoSchedule" for key in needed]
    model.gang("again", pods, gpu=8, tolerations=[taint(key) for key in needed])
    assert len(model.running("again")) == pods


def test_neither_of_two_constraints_is_advised_if_both_would_have_to_go(model):
    model.nodes(taints=[taint("a")])
    model.pod("p", cpu=1, nodeSelector={"disk": "ssd"})
    assert why(model, "p").remedies == []


def test_a_selector_is_advised_only_if_the_other_nodes_have_room(model):
    model.nodes(labels={"disk": "ssd"})
    model.nodes()
    model.pods("p", 2, cpu=8, nodeSelector={"disk": "ssd"})
    loosen = ("Loosen", "nodeSelector or node affinity")
    assert loosen in remedies(why(model, "p1"))
    model.pod("filler", cpu=8)
    assert loosen not in remedies(why(model, "p1"))


def test_a_cordon_is_not_to_be_tolerated_or_waited_out(model):
    (node,) = model.nodes()
    model.edit("Node", node, unschedulable=True)
    model.pod("p", cpu=1)
    assert remedies(why(model, "p")) == [("ReopenNodes", [])]


def test_a_pause_limits_at_two_levels_and_full_nodes_are_all_named(model):
    model.nodes(cpu=4)
    model.queue("lab", max={"cpu": 5})
    model.queue("team", parent="lab", max={"cpu": 4}, maxRunningApplications=1)
    model.pod("first", cpu=3)
    model.queue("lab", paused=True)
    model.pod("p", cpu=3)
    assert model.why("p") == (
        "QueuePaused",
        "queue lab (above queue team) is paused. "
        "Also, queue team has 1 applications, and its maxRunningApplications is 1. "
        "Also, queue team has 1 of 4 cpu free; this pod needs 3. "
        "Also, queue lab (above queue team) has 2 of 5 cpu free; this pod needs 3. "
        "Also, the nodes have no room for this pod now",
    )
    answer = why(model, "p")
    assert kinds(answer) == [
        ("Paused", "lab"),
        ("TooManyApplications", "team"),
        ("ShortOfQuota", "team"),
        ("ShortOfQuota", "lab"),
        ("ShortOfNodes", ""),
    ]
    assert answer.advice[:3] == [
        "Ask an administrator to unset spec.paused on queue lab.",
        "Wait for an application to end, or have maxRunningApplications of queue team raised.",
        "Request at most 1 cpu, or have max.cpu raised to 6 in queue team and to 6 in queue lab.",
    ]
    assert "5. no room for this pod: of 1 node" in plain(view.draw(answer, model.now, wide=False))
    model.queue("lab", paused=False, max={"cpu": 6})
    model.queue("team", max={"cpu": 6}, maxRunningApplications=2)
    assert kinds(why(model, "p")) == [("ShortOfNodes", "")]
    model.nodes()
    assert model.running() == ["first", "p"]


@pytest.mark.parametrize(
    ("name", "kind"), [("g", "PodGroup"), ("room", "Reservation"), ("p", "Pod")]
)
def test_work_that_can_never_fit_is_told_all_that_must_change(model, name, kind):
    model.nodes(cpu=4)
    model.queue("team", max={"cpu": 4, "memory": "1Gi"}, paused=True)
    model.gang("g", 2, cpu=4, memory="1Gi")
    model.add(manifests.reservation("room", 2, cpu=4, memory="1Gi"))
    model.pod("p", cpu=8, memory="2Gi")
    answer = why(model, name, kind)
    assert [cause.kind for cause in answer.causes] == [
        *("ExceedsQuota", "ExceedsQuota", "ExceedsCluster", "Paused")
    ]
    assert all(cause.message in answer.message for cause in answer.causes)


def test_a_gangs_need_is_that_of_its_minimum(model):
    model.nodes(4)
    model.queue("team", max={"cpu": 3})
    model.add(manifests.pod_group("g", 2))
    model.pods("g", 5, group="g", cpu=2)
    assert [(one.needed, one.enough) for one in why(model, "g", "PodGroup").limits] == [("4", "4")]


def test_work_that_does_not_ask_yet_is_told_of_a_pause(model):
    model.nodes()
    model.queue("team", paused=True)
    model.add(manifests.pod_group("g", 2))
    model.pod("member", group="g")
    model.pod("held", schedulingGates=[{"name": "example.com/other"}])
    for name, reason in (("member", "WaitingForMembers"), ("held", "OtherGates")):
        assert model.why(name).reason == reason
        assert model.why(name).message.endswith("Also, queue team is paused")
        answer = why(model, name)
        assert kinds(answer) == [(reason, ""), ("Paused", "team")]
        assert answer.needs_a_change


def test_a_message_stays_short_under_a_long_chain_of_limits(model):
    model.nodes()
    for level in range(20):
        model.queue(f"q{level}", max={"cpu": 1}, parent=f"q{level - 1}" if level else "")
    model.pods("p", 2, cpu=1, queue="q19")
    assert model.why("p1").message.endswith("`muster why` has 14 more causes")
    assert len(why(model, "p1").causes) == 20


def test_a_gang_that_runs_in_part_is_told_what_keeps_the_rest(model):
    _, lost = model.nodes(2, cpu=1)
    members = model.gang("g", 2, cpu=1)
    model.delete("Node", lost)
    model.delete("Pod", next(name for name in members if model.node_of(name) == lost))
    model.pod("again", group="g", cpu=1)
    answer = why(model, "g", "PodGroup")
    assert (answer.waiting, answer.example, answer.reason) == (True, "again", "WaitingForNodes")


def test_a_gang_is_told_how_many_of_its_pods_its_rule_allows(model):
    model.nodes(3)
    model.gang("g", 4, labels=OURS, affinity=term("podAntiAffinity"))
    assert "anti-affinity; as it is, there is room for 3" in model.why("g0").message
