"""The order of the writes that start admitted work, and when a pod is nominated first."""

from collections import Counter

import pytest

from muster.engine.model.decisions import Hold, Lift, Nominate, Record, Release
from support.manifests import reservation


def own_term(key):
    return {"labelSelector": {"matchLabels": {"muster.dev/pod-group": "g"}}, "topologyKey": key}


def test_a_gang_is_recorded_then_nominated_then_lifted(model):
    model.nodes()
    model.gang("g", 2, cpu=1)
    steps = [type(d) for d in model.log if isinstance(d, Record | Nominate | Lift)]
    assert steps[:5] == [Record, Nominate, Nominate, Lift, Lift]
    assert model.status("g").phase == "Running"


@pytest.mark.parametrize("writes", range(1, 12))
def test_a_gang_is_finished_first_wherever_the_operator_was_killed(model, writes):
    model.nodes(4, cpu=1)
    model.eager = False
    model.gang("g", 4, cpu=1)
    for _ in range(writes):
        model.deliver()
        model.write(1)
    model.pod("a-rival", cpu=1, priority=0)
    model.restart()
    model.settle()
    assert model.running() == ["g0", "g1", "g2", "g3"]


def test_a_spread_gang_is_held_by_placeholders_and_handed_over_singly(model):
    zones = {model.nodes(labels={"zone": zone})[0]: zone for zone in "abc"}
    rule = own_term("zone") | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    pods = model.gang("g", 6, cpu=1, topologySpreadConstraints=[rule])
    steps = [type(d) for d in model.log if isinstance(d, Hold | Nominate | Lift)]
    assert steps == [Hold] * 6 + [Nominate, Lift] * 6
    order = [zones[d.node] for d in model.log if isinstance(d, Lift)]
    assert sorted(order[:3]) == sorted(order[3:]) == ["a", "b", "c"]
    assert set(Counter(map(model.node_of, pods)).values()) == {2}


def test_a_gang_of_five_thousand_is_lifted_whole(model):
    model.nodes(50, cpu=100)
    model.scheduling = False
    model.gang("g", 5000, cpu=1)
    assert (model.gated(), model.used()) == ([], 5000)


def test_a_place_released_before_it_is_created_does_not_get_lone_pods_nominated(model):
    model.nodes(2)
    members = model.gang("g", 2, cpu=1, owned=True)
    model.eager = False
    model.delete("Pod", members[0])
    model.deliver()
    assert any(isinstance(decision, Hold) for decision in model.writes)
    model.delete("PodGroup", "g")
    model.deliver()
    model.settle()

    model.log.clear()
    model.pod("lone", cpu=1)
    model.settle()
    assert [type(d) for d in model.log if isinstance(d, Nominate | Lift)] == [Lift]


def test_handover_nominates_then_deletes_then_lifts(model):
    model.nodes()
    model.add(reservation("r", 1, cpu=1))
    model.pod("p", cpu=1, reservation="r")
    steps = [type(d) for d in model.log if isinstance(d, Hold | Nominate | Release | Lift)]
    assert steps == [Hold, Nominate, Release, Lift]


def test_the_schedulers_choice_for_one_pod_cannot_take_the_room_planned_for_another(model):
    model.nodes(cpu=8)
    model.nodes(cpu=2)
    model.add(model.gated_pod("small", cpu=2), model.gated_pod("large", cpu=8))
    lifted = {"small", "large"} - set(model.gated())
    assert set(model.running()) == lifted


@pytest.mark.parametrize(("cpu", "waits"), [(16, False), (4, True)])
def test_a_nominated_lone_pod_waits_for_unbound_pods_only_if_they_could_take_its_room(
    model, cpu, waits
):
    model.nodes(2, cpu=cpu)
    model.scheduling = False
    model.pod("roaming", cpu=3)
    model.gang("g", 2, cpu="100m")
    model.pod("lone", cpu=2)
    assert ("lone" in model.gated()) == waits
    assert len(model.gated("g")) == 2
