"""A Reservation with a start time lends its room until then."""

import pytest

from muster.api.duration import format_time
from support.manifests import lasting, reservation

FIRM = {"muster.dev/preemptible": "false"}


def book(model, name, places, seconds, **spec):
    model.add(reservation(name, places, cpu=1, startTime=format_time(model.now + seconds), **spec))
    return model.status(name, "Reservation")


@pytest.mark.parametrize("limit", [{}, {"cpu": 3}])
@pytest.mark.parametrize("restart", [False, True])
def test_booked_room_serves_what_ends_or_can_be_evicted_in_time(model, limit, restart):
    model.nodes(6 if limit else 3, cpu=1)
    model.queue("team", max=limit)
    assert book(model, "r", 3, 1000).phase == "Pending"
    model.pod("firm", cpu=1, annotations=FIRM)
    model.pod("firm-too-long", cpu=1, **lasting(1001, **FIRM))
    model.pod("firm-short", cpu=1, **lasting(990, **FIRM))
    model.pod("evictable", cpu=1)
    assert (model.running(), model.placeholders()) == (["evictable", "firm-short"], [])
    assert "the room is booked" in model.why("firm").message
    model.wait(900)
    assert model.evicted() == []
    model.wait(90)
    if restart:
        model.restart()
    model.finish("firm-short")
    model.wait(9)
    assert (model.status("r", "Reservation").phase, model.evicted()) == ("Available", ["evictable"])


def test_a_booking_that_clashes_says_so_when_it_is_made(model):
    model.nodes(4, cpu=1)
    model.pod("for-ever", cpu=1)
    model.wait(2)
    assert book(model, "first", 2, 5000, ttl="1h").phase == "Pending"
    clash = book(model, "clash", 2, 4000, ttl="1h")
    assert (clash.phase, len(model.notices("CannotBeHonoured"))) == ("Infeasible", 1)
    assert "room for 1 of its 2 places, beside 1 earlier bookings" in clash.message
    assert book(model, "afterwards", 3, 9000).phase == "Pending"
    model.delete("Reservation", "first")
    model.wait(61)
    assert model.status("clash", "Reservation").phase == "Pending"


def test_a_booking_takes_its_room_back_on_a_cluster_where_nothing_else_happens(model):
    model.nodes(cpu=1)
    book(model, "r", 1, 3600)
    model.pod("borrower", cpu=1)
    model.wait(3600)
    assert model.status("r", "Reservation").phase == "Available"
