"""A placeholder or member that does not last is not made again at once in the same place."""

import pytest

from model.pods import bound_to, name_of
from muster.engine.model.decisions import Hold
from support.manifests import pod_group, reservation

SPARK = [{"name": "driver"}, {"name": "executor", "minMember": 2, "resources": {"cpu": 2}}]
TAINT = {"key": "gpu", "effect": "NoSchedule"}


def reject_on(model, *nodes, reason="TopologyAffinityError"):
    """Their kubelets fail each pod that is bound there, after the watch has shown it bound."""
    schedule = model.schedule

    def schedule_and_reject():
        doomed = [pod for pod in model.live() if bound_to(pod) in nodes]
        for pod in doomed:
            pod["status"] |= {"phase": "Failed", "reason": reason, "message": "no NUMA node fits"}
            model._changed("Pod", f"team/{name_of(pod)}")
        return schedule() or bool(doomed)

    model.schedule = schedule_and_reject


def made(model):
    return sum(isinstance(decision, Hold) for decision in model.log)


def held_on(model):
    return [bound_to(place) for place in model.placeholders()]


@pytest.mark.parametrize("mode", ["AllOrNothing", "Trickle"])
def test_a_rejected_place_backs_off_and_then_tries_other_nodes(model, mode):
    reject_on(model, *model.nodes(2))
    model.add(reservation("r", 1, cpu=2, mode=mode))
    status = model.status("r", "Reservation")
    assert (made(model), status.reserved) == (1, 0)
    assert "rejected a placeholder: TopologyAffinityError: no NUMA" in status.message
    model.wait(11)
    (good,) = model.nodes()
    model.wait(20)
    assert (made(model), held_on(model)) == (3, [good])
    assert len(set(model.notices("RejectedByNode"))) == 2


def test_the_only_node_is_tried_ever_more_rarely_and_is_open_to_others(model):
    (node,) = model.nodes()
    healthy = model.schedule
    reject_on(model, node)
    model.add(reservation("r", 1, cpu=2))
    model.wait(11)
    status = model.status("r", "Reservation")
    assert status.phase != "Infeasible"
    assert "1 avoided for now, after a kubelet's rejection" in status.message
    model.wait(3600)
    assert 5 <= made(model) <= 10
    model.schedule = healthy
    model.pod("other", cpu=2)
    assert model.running() == ["other"]
    model.wait(1200)
    assert held_on(model) == [node]


def test_places_that_the_node_has_accepted_stay_there(model):
    model.nodes()
    model.add(reservation("r", 2, cpu=2))
    first, second = model.placeholders()
    first["status"]["reason"] = "OutOfcpu"
    model.finish(name_of(first), phase="Failed")
    assert model.placeholders() == [second]
    model.pod("p", cpu=2, reservation="r")
    assert model.running() == ["p"]


def test_a_placeholder_for_the_autoscaler_keeps_off_the_node(model):
    model.queue("team", whenFull="ScaleUp")
    reject_on(model, *model.nodes())
    model.add(reservation("r", 1, cpu=2))
    model.wait(11)
    assert (made(model), held_on(model)) == (2, [None])
    (new,) = model.nodes()
    assert held_on(model) == [new]


def test_a_gang_holds_its_roles_room_on_another_node(model):
    (bad,), (good,) = model.nodes(cpu=4), model.nodes(cpu=1)
    reject_on(model, bad)
    model.add(pod_group("g", roles=SPARK))
    model.pod("driver", cpu=1, group="g", role="driver")
    assert (made(model), held_on(model)) == (2, [])
    (new,) = model.nodes(cpu=4)
    model.wait(11)
    assert (model.node_of("driver"), held_on(model)) == (good, [new, new])


def test_a_rejected_members_replacement_goes_to_another_node(model):
    model.nodes(2)
    model.gang("g", 2, cpu=8, owned=True)
    bad, (other,) = model.node_of("g0"), model.nodes(cpu=8)
    reject_on(model, bad, reason="UnexpectedAdmissionError")
    model.settle()
    model.pod("g2", cpu=8, group="g", owned=True)
    assert (model.node_of("g2"), made(model)) == (other, 0)
    (notice,) = model.notices("RejectedByNode")
    assert f"node {bad} rejected pod g0" in notice


def test_placeholders_that_admission_lets_onto_an_unsuitable_node_back_off(model):
    """As when the template's dry run is refused, so that Muster does not see the toleration."""
    model.queue("team", whenFull="ScaleUp")
    model.nodes(taints=[TAINT])
    schedule = model.schedule

    def tolerate_and_schedule():
        for place in model.placeholders():
            place["spec"]["tolerations"] = [{"operator": "Exists"}]
        return schedule()

    model.schedule = tolerate_and_schedule
    model.add(reservation("r", 2, cpu=1))
    assert made(model) == 2
    assert "toleration" in model.notices("PlaceholderFailed")[0]
    model.wait(600)
    assert made(model) <= 14


def test_placeholders_that_are_deleted_again_and_again_back_off(model):
    model.queue("team", whenFull="ScaleUp")
    model.nodes()
    model.add(reservation("r", 1, cpu=1))
    for _ in range(5):
        (place,) = model.placeholders()
        model.delete("Pod", name_of(place))
    assert model.placeholders() == []
    assert "keeps deleting" in model.notices("PlaceholderFailed")[0]
    model.wait(11)
    assert len(model.placeholders()) == 1
