"""What is kept for waiting work is given up once a limit stands in its way."""

import pytest

from support.manifests import by, reservation

ANN = by("ann")
HOUR = {"period": "Week", "hours": {"cpu": 1}, "whenSpent": "Wait"}


def test_room_stops_gathering_once_its_user_has_reached_a_limit(model):
    model.nodes(cpu=4, labels={"size": "large"})
    model.nodes(cpu=2, labels={"size": "small"})
    model.queue("team", perUser={"max": {"cpu": 4}}, overtakeFor="0s")
    large = {"nodeSelector": {"size": "large"}}
    model.pod("busy", cpu=3, **by("cy"))
    model.pod("big", cpu=4, **ANN)
    model.pod("bob", cpu=1, **large, **by("bob"))
    assert model.gated() == ["big", "bob"]
    model.pod("own", cpu=2, **ANN)
    assert model.gated() == ["big"]


def test_room_stops_gathering_once_its_budget_is_spent(model):
    model.nodes(cpu=4)
    model.queue("team", overtakeFor="0s", budget=HOUR)
    model.queue("other")
    model.pod("busy", cpu=3)
    model.pod("big", cpu=4)
    model.pod("small", cpu=1, queue="other")
    model.wait(1199)
    assert model.gated() == ["big", "small"]
    model.wait(2)
    assert model.gated() == ["big"]


@pytest.fixture
def turn(model):
    """Ann's `late` leaves her `big` its part of her limit."""
    model.nodes(cpu=8)
    model.queue("team", perUser={"max": {"cpu": 4}}, overtakeFor="0s")
    model.queue("child", parent="team", overtakeFor="0s", budget=HOUR)
    model.pod("early", cpu=2, queue="child", **ANN)
    model.pod("big", cpu=4, queue="child", **ANN)
    model.pod("late", cpu=1, **ANN)
    assert model.gated() == ["big", "late"]
    return model


def test_work_whose_budget_is_spent_keeps_no_part_of_its_users_limit(turn):
    turn.wait(1801)
    assert turn.gated() == ["big"]


def test_work_that_no_node_could_take_keeps_no_part_of_its_users_limit(turn):
    (only,) = turn.objects["Node"]
    turn.nodes(2, cpu=3)
    turn.delete("Node", only)
    assert turn.gated() == ["big"]


def test_a_user_has_a_turn_at_each_limit(turn):
    turn.queue("other", perUser={"max": {"cpu": 2}}, overtakeFor="0s")
    turn.pods("before", 2, cpu=1, queue="other", **ANN)
    turn.pod("pair", cpu=2, queue="other", **ANN)
    turn.pods("after", 2, cpu=1, queue="other", **ANN)
    turn.finish("before0")
    turn.finish("before1")
    assert turn.running() == ["early", "pair"]


def test_work_that_is_put_first_leaves_no_part_to_what_is_now_behind_it(turn):
    turn.pod("urgent", cpu=1, annotations=ANN["annotations"] | {"muster.dev/priority": "5"})
    assert turn.gated() == ["big", "late"]


def test_a_queue_that_moves_away_frees_its_users_part_of_the_limit(model):
    model.nodes(cpu=8)
    model.queue("team", perUser={"max": {"cpu": 2}})
    model.queue("child", parent="team")
    model.pod("early", cpu=2, queue="child", **ANN)
    model.pod("late", cpu=1, **ANN)
    model.queue("child", parent=None)
    assert not model.gated()


def test_a_reservation_that_holds_a_part_does_not_wait_for_work_that_needs_that_part(model):
    model.nodes(cpu=4)
    model.queue("team", perUser={"max": {"cpu": 4}}, overtakeFor="0s")
    model.pod("busy", cpu=2, **by("bob"))
    room = reservation("room", 3, cpu=1, mode="Trickle", ttl="1m")
    room["metadata"] |= ANN
    model.add(room)
    model.pod("big", cpu=4, priority=1, **ANN)
    model.finish("busy")
    assert len(model.placeholders()) == 3
    model.wait(61)
    assert model.running() == ["big"]
