"""A booking gets no more than a plain pod of its queue would."""

import pytest

from muster.api.duration import format_time
from muster.engine.waiting import bookings
from support.borrowing import PROTECTED, budget
from support.manifests import lasting, reservation


@pytest.fixture
def model(model):
    model.nodes(2, cpu=4)
    model.queue("booker")
    return model


def book(model, seconds, name="r", places=2, queue="booker", **spec):
    start = format_time(model.now + seconds)
    model.add(reservation(name, places, cpu=4, queue=queue, startTime=start, **spec))


def phase(model, name="r"):
    return model.status(name, "Reservation").phase


@pytest.mark.parametrize("policy", ["Never", "Reclaim"])
def test_guaranteed_work_passes_a_booking_outside_a_guarantee(model, policy):
    model.queue("team", guaranteed={"cpu": 8})
    model.queue("booker", preemption={"policy": policy})
    book(model, 20)
    pods = model.pods("p", 2, cpu=4)
    assert model.running() == pods
    model.wait(1000)
    assert (model.running(), model.evicted(), phase(model)) == (pods, [], "Pending")


@pytest.mark.parametrize(
    ("spec", "priority", "lends"),
    [
        ({"guaranteed": {"cpu": 8}}, 0, True),
        ({"guaranteed": {"cpu": 8}}, 1, False),
        ({"guaranteed": {"cpu": 8}, "preemption": {"policy": "Never"}}, 0, False),
        ({"guaranteed": {"cpu": 8}, "preemption": {"fence": True}}, 0, False),
        ({"guaranteed": {"cpu": 4}}, 0, False),
        ({}, 0, False),
    ],
)
def test_it_lends_only_what_it_has_the_right_to_take_back(model, spec, priority, lends):
    model.queue("booker", **spec)
    book(model, 100)
    model.pod("p", cpu=4, priority=priority)
    assert model.running() == ["p"] * lends
    model.wait(100)
    assert (phase(model), model.evicted()) == ("Available", ["p"] * lends)


def test_a_borrower_that_a_guarantee_has_come_to_cover_is_not_evicted(model):
    model.queue("booker", guaranteed={"cpu": 8})
    book(model, 100)
    model.pod("p", cpu=4)
    model.queue("team", guaranteed={"cpu": 4})
    model.wait(200)
    assert (model.running(), model.evicted()) == (["p"], [])


def test_a_booking_past_the_horizon_keeps_nothing_yet(model):
    model.queue("booker", bookingHorizon="1h")
    model.add(budget("b", 0, {}))
    book(model, 7200)
    assert "nothing is kept for it before" in model.status("r", "Reservation").message
    model.pod("early", cpu=4)
    assert model.running() == ["early"]
    model.finish("early")
    model.wait(3601)
    model.pod("late", cpu=4)
    assert "the room is booked" in model.why("late").message
    model.wait(3599)
    assert phase(model) == "Available"


def test_the_default_horizon_is_a_week(model):
    book(model, 169 * 3600)
    model.pod("p", cpu=4, **PROTECTED)
    assert (model.running(), phase(model)) == (["p"], "Pending")


def test_a_booking_within_a_guarantee_goes_before_an_earlier_one_outside(model):
    model.queue("team", guaranteed={"cpu": 8})
    book(model, 1000)
    book(model, 1000, "own", queue="team")
    model.wait(61)
    assert (phase(model, "own"), phase(model)) == ("Pending", "Infeasible")
    model.wait(939)
    assert phase(model, "own") == "Available"


def test_a_queue_that_has_more_than_its_sibling_cannot_book_ahead_of_it(model):
    model.pod("own", cpu=4, queue="booker")
    book(model, 1000, places=1)
    model.pod("sibling", cpu=4, **PROTECTED)
    assert model.running() == ["own", "sibling"]


def test_bookings_do_not_starve_work_that_was_overdue_before_them(model):
    model.queue("third")
    model.pods("ending", 2, cpu=4, queue="third", **lasting(1000))
    model.gang("g", 2, cpu=4)
    model.wait(400)
    book(model, 700, places=1)
    model.wait(600)
    model.finish("ending0", "ending1")
    assert model.running() == ["g0", "g1"]


def test_a_later_booking_of_the_same_room_does_not_hold_up_an_earlier_one(model):
    book(model, 100, ttl="100s")
    book(model, 300, "later", ttl="100s")
    model.wait(100)
    assert phase(model) == "Available"
    model.wait(200)
    assert (phase(model), phase(model, "later")) == ("Expired", "Available")


def test_growing_a_booking_makes_it_new(model):
    book(model, 100, places=1, queue="team")
    model.pods("p", 2, cpu=4)
    model.wait(10)
    model.edit("Reservation", "r", replicas=2)
    model.wait(200)
    assert model.evicted() == []


def test_a_queue_has_a_limit_of_bookings(model, monkeypatch):
    monkeypatch.setattr(bookings, "MOST_IN_A_QUEUE", 2)
    for number in range(3):
        book(model, 1000 * (number + 1), f"r{number}", ttl="1m")
    assert [phase(model, f"r{number}") for number in range(3)] == ["Pending"] * 2 + ["Infeasible"]
    assert "queue booker has 2 already" in model.notices("CannotBeHonoured")[0]


@pytest.mark.parametrize("node", [0, 1])
def test_a_booking_and_a_pod_do_not_keep_two_nodes_on_one_guarantee(model, node):
    model.queue("booker", guaranteed={"cpu": 4})
    model.queue("team", guaranteed={"cpu": 4})
    book(model, 86400, places=1)
    pin = {"kubernetes.io/hostname": list(model.objects["Node"])[node]}
    model.pod("own", cpu=4, queue="booker", nodeSelector=pin)
    model.pod("asker", cpu=4)
    model.wait(61)
    assert (model.running(), phase(model)) == (["asker", "own"], "Pending")
