"""A Reservation holds places and hands them to its own pods."""

import pytest

from muster.engine.model.decisions import Hold
from support.manifests import GPU, pod_group, reservation


def state(model, name="r"):
    status = model.status(name, "Reservation")
    return status.phase, status.reserved, status.claimed


@pytest.mark.parametrize(("mode", "second"), [("AllOrNothing", 0), ("Trickle", 1)])
def test_a_reservation_is_charged_once(model, mode, second):
    model.nodes(gpu=8)
    model.queue("team", max={GPU: 4})
    model.add(reservation("r", 3, gpu=1))
    assert model.used(resource=GPU) == 3
    model.pods("p", 3, gpu=1, reservation="r")
    assert (model.used(resource=GPU), state(model)) == (3, ("Available", 3, 3))
    model.add(reservation("more", 2, gpu=1, mode=mode))
    assert state(model, "more")[1] == second


@pytest.mark.parametrize(("mode", "running"), [("AllOrNothing", []), ("Trickle", ["p"])])
def test_only_trickle_offers_a_place_before_it_has_them_all(model, mode, running):
    model.nodes(cpu=2)
    model.pod("busy", cpu=1)
    model.pod("p", cpu=1, reservation="r")
    assert model.why("p") == ("WaitingForReservation", "Reservation r does not exist")
    model.add(reservation("r", 2, cpu=1, mode=mode))
    assert model.running("p") == running
    model.finish("busy")
    assert (state(model), model.running()) == (("Available", 2, 1), ["p"])


@pytest.mark.parametrize("restart", [False, True])
def test_of_two_that_trickle_the_earlier_completes_first(model, restart):
    model.nodes(4, cpu=1)
    busy = model.pods("busy", 4, cpu=1)
    model.add(reservation("z-early", 3, cpu=1, mode="Trickle"))
    model.wait(1)
    model.add(reservation("a-late", 3, cpu=1, mode="Trickle"))
    held = []
    for name in busy:
        if restart:
            model.restart()
        model.finish(name)
        held.append((state(model, "z-early")[1], state(model, "a-late")[1]))
    assert held == [(1, 0), (2, 0), (3, 0), (3, 1)]


def test_a_pod_that_is_too_large_or_one_too_many_says_so(model):
    model.nodes()
    model.add(reservation("r", 1, cpu=1))
    model.pod("large", cpu=2, reservation="r")
    model.pods("p", 2, cpu="500m", reservation="r")
    assert model.why("large").message == "this pod needs 2 cpu; a place in Reservation r has 1"
    assert model.why("p1").message.startswith("all 1 places of Reservation r are claimed")
    assert model.used() == 1


def test_a_place_returns_when_its_pod_ends(model):
    model.nodes(cpu=1)
    model.add(reservation("r", 1, cpu=1))
    model.pod("other", cpu=1)
    model.wait(400)
    model.pods("p", 2, cpu=1, reservation="r")
    model.finish("p0")
    assert model.running() == ["p1"]
    model.restart()
    model.finish("p1")
    assert (state(model), model.gated()) == (("Available", 1, 0), ["other"])


def test_a_gang_takes_its_places_together(model):
    model.nodes()
    model.add(reservation("r", 3, cpu=1), pod_group("g", 3))
    model.pod("lone", cpu=1, reservation="r")
    model.pods("g", 3, cpu=1, group="g", reservation="r")
    assert model.running() == ["lone"]
    assert model.why("g0").message == "this gang needs 3 places, and Reservation r has 2 of 3 free"
    model.finish("lone")
    assert (model.running(), model.used()) == (["g0", "g1", "g2"], 3)


def test_places_owed_to_a_gangs_later_pods_are_not_given_away(model):
    model.nodes()
    roles = [{"name": "driver"}, {"name": "executor", "resources": {"cpu": 1}}]
    model.add(reservation("r", 2, cpu=1), pod_group("g", roles=roles))
    model.pod("driver", cpu=1, group="g", role="driver", reservation="r")
    model.pod("lone", cpu=1, reservation="r")
    model.restart()
    model.pod("executor", cpu=1, group="g", role="executor", reservation="r")
    assert model.running() == ["driver", "executor"]


def test_scaling_down_releases_unclaimed_room_only(model):
    model.nodes()
    model.add(reservation("r", 2, cpu=1))
    model.pods("p", 2, cpu=1, reservation="r")
    model.edit("Reservation", "r", replicas=5)
    assert state(model) == ("Available", 5, 2)
    model.edit("Reservation", "r", replicas=1)
    assert (model.running(), model.placeholders()) == (["p0", "p1"], [])


@pytest.mark.parametrize("ending", ["expiry", "deletion"])
def test_the_end_releases_unclaimed_room_only(model, ending):
    model.nodes()
    model.add(reservation("r", 3, cpu=2, ttl="1h"))
    model.pod("p", cpu=1, reservation="r")
    model.restart()
    if ending == "expiry":
        model.wait(3601)
        assert state(model)[0] == "Expired"
    else:
        model.delete("Reservation", "r")
    assert (model.running(), model.placeholders(), model.used()) == (["p"], [], 1)


def test_a_lost_node_is_replaced_and_status_tells_the_truth_meanwhile(model):
    lost, _ = model.nodes(2, cpu=1)
    model.add(reservation("r", 2, cpu=1))
    model.delete("Node", lost)
    assert state(model) == ("Infeasible", 1, 0)
    model.nodes(cpu=1)
    assert state(model) == ("Available", 2, 0)


def test_a_deleted_placeholder_is_replaced_ahead_of_waiting_work(model):
    model.nodes(cpu=1)
    model.add(reservation("r", 1, cpu=1))
    model.pod("other", cpu=1)
    model.delete("Pod", model.placeholders()[0]["metadata"]["name"])
    assert (state(model), model.gated()) == (("Available", 1, 0), ["other"])


def test_a_refused_placeholder_rolls_the_others_back(model):
    model.nodes()
    answers = iter([None, "violates policy no-pause"])
    model.refuse = lambda decision: isinstance(decision, Hold) and next(answers, None)
    model.add(reservation("r", 2, cpu=1))
    assert (model.placeholders(), model.used()) == ([], 0)
    assert "violates policy no-pause" in model.status("r", "Reservation").message
    model.wait(11)
    assert state(model) == ("Available", 2, 0)


def test_a_native_quota_must_have_room_for_placeholders_and_claimants(model):
    model.nodes()
    quota = {
        "kind": "ResourceQuota",
        "metadata": {"name": "rq"},
        "spec": {"hard": {"requests.cpu": 3}},
    }
    model.add(quota, reservation("r", 2, cpu=1))
    assert model.placeholders() == []
    assert (
        "ResourceQuota rq has 3 of 3 requests.cpu free" in model.status("r", "Reservation").message
    )
    model.edit("ResourceQuota", "rq", hard={"requests.cpu": 4})
    assert state(model) == ("Available", 2, 0)


def test_a_gang_is_not_overtaken_for_ever_inside_a_reservation(model):
    model.nodes()
    model.add(reservation("r", 2, cpu=1))
    model.pod("early", cpu=1, reservation="r")
    model.gang("g", 2, cpu=1, reservation="r")
    model.wait(301)
    model.pod("late", cpu=1, reservation="r")
    model.finish("early")
    assert model.running() == ["g0", "g1"]


def test_a_trickling_place_returns_before_the_whole_is_there(model):
    model.nodes(cpu=2)
    model.queue("other")
    model.pod("busy", cpu=1)
    model.add(reservation("r", 2, cpu=1, mode="Trickle"))
    model.pod("p", cpu=1, reservation="r")
    model.pod("rival", cpu=1, queue="other")
    model.finish("p")
    assert (state(model), model.gated()) == (("Reserving", 1, 0), ["rival"])


def test_a_start_time_at_the_end_of_the_calendar_breaks_nothing(model):
    model.nodes()
    model.add(reservation("r", 0, cpu=1, startTime="9999-12-31T23:00:00Z"))
    assert model.status("r", "Reservation").conditions


def test_a_later_trickle_does_not_take_and_return_the_last_room_for_ever(model):
    """The earlier one lacks a node only while the later one holds it."""
    model.nodes(cpu=2)
    model.queue("full", max={"cpu": 1})
    model.pod("busy", cpu=1, queue="full")
    model.add(reservation("early", 1, cpu=1, mode="Trickle", queue="full"))
    model.wait(1)
    model.add(reservation("late", 2, cpu=1, mode="Trickle"))
    assert state(model, "late")[1] == 0
    model.finish("busy")
    assert (state(model, "early")[1], state(model, "late")[1]) == (1, 1)
