"""Limits for each user, and turns between users."""

import pytest

from support.manifests import by, lasting, pod_group, reservation

TWO = {"max": {"cpu": 2}}


@pytest.fixture
def team(model):
    model.nodes(cpu=8)
    model.queue("team", perUser=TWO, overtakeFor="0s")
    return model


@pytest.mark.parametrize("ordering", ["Fifo", "Fair", "FairUser", "ShortestFirst"])
def test_a_user_at_a_limit_holds_up_nobody_else(team, ordering):
    team.queue("team", ordering=ordering)
    team.pods("ann", 4, cpu=1, **by("ann"))
    team.pods("bob", 2, cpu=1, **by("bob"))
    assert team.gated() == ["ann2", "ann3"]
    assert team.describe("ann2") == (
        "WaitingForQuota",
        "user ann has 0 of 2 cpu free in queue team; this pod needs 1",
    )
    team.restart()
    team.finish("bob0")
    assert team.gated() == ["ann2", "ann3"]
    team.finish("ann0")
    assert team.gated() == ["ann3"]


@pytest.mark.parametrize(
    ("spec", "user", "running"),
    [
        ({"users": [{"name": "ann", "max": {"cpu": 4}}]}, "ann", 4),
        ({"users": [{"name": "ann", "max": {"cpu": 4}}]}, "bob", 2),
        ({"users": [{"name": "ann", "maxRunningApplications": 3}]}, "ann", 2),
        ({"perUser": {"maxRunningApplications": 3}}, "ann", 3),
        ({"perUser": None, "users": [{"name": "ann", "max": {"cpu": 0}}]}, "ann", 0),
        ({"perUser": None, "users": [{"name": "ann", "max": {"cpu": 0}}]}, "bob", 6),
        ({}, "", 6),
    ],
)
def test_exceptions_override_field_by_field_and_work_without_a_user_has_no_limit(
    team, spec, user, running
):
    team.queue("team", **spec)
    team.pods("p", 6, cpu=1, **by(user))
    assert len(team.running()) == running


def test_a_parents_limit_counts_a_user_in_all_its_queues_also_after_a_move(team):
    team.queue("a")
    team.pods("a", 2, queue="a", cpu=1, **by("ann"))
    team.queue("a", parent="team")
    team.queue("b", parent="team")
    assert team.gated() == [] and team.pod("b", queue="b", cpu=1, **by("ann")) in team.gated()
    team.finish("a0")
    assert team.gated() == []


def test_gangs_and_reservations_count_for_their_user(team):
    team.gang("large", 3, cpu=1, **by("ann"))
    assert team.describe("large0")[0] == "ExceedsQuota"
    room = reservation("room", 2, cpu=1)
    room["metadata"] |= by("ann")
    team.add(room)
    team.gang("g", 2, cpu=1, **by("ann"))
    team.pod("guest", cpu=1, reservation="room", **by("bob"))
    team.restart()
    assert team.running() == ["guest"] and "user ann has 0 of 2" in team.status("g").message
    team.delete("Reservation", "room")
    assert team.running() == ["g0", "g1", "guest"]


def test_a_gang_keeps_its_user_across_a_restart_whoever_adds_to_it(team):
    team.add(pod_group("g", 1))
    team.pod("first", group="g", cpu=1, **by("ann"))
    team.pods("more", 3, group="g", cpu=1, **by("bob"))
    team.finish("first")
    team.restart()
    assert team.status("g").user == "ann" and team.gated() == ["more2"]


def test_a_users_small_pods_do_not_starve_the_same_users_gang(team):
    team.pods("early", 2, cpu=1, **by("ann"))
    team.gang("g", 2, cpu=1, **by("ann"))
    team.pods("late", 2, cpu=1, **by("ann"))
    team.finish("early0")
    assert "and their earlier work 2" in team.describe("late0")[1]
    team.finish("early1")
    assert team.running() == ["g0", "g1"]


def test_backfill_and_preemption_pass_no_users_limit(team):
    team.queue("team", guaranteed={"cpu": 8}, preemption={"delay": "0s"})
    team.queue("other")
    team.pods("lent", 8, queue="other", cpu=1)
    team.pods("ann", 4, cpu=1, **lasting(10, **by("ann")["annotations"]))
    team.wait(5)
    assert len(team.evicted()) == 2 and team.running("ann") == ["ann0", "ann1"]


def test_an_executor_takes_its_drivers_user(team):
    team.pod("driver", cpu=1, **by("ann"))
    origin = {"muster.dev/user-from": f"driver/{team.get('driver')['metadata']['uid']}"}
    team.pods("executor", 2, cpu=1, annotations=by("spark")["annotations"] | origin)
    team.restart()
    assert team.gated() == ["executor1"]
    assert team.get("executor0")["metadata"]["annotations"]["muster.dev/user"] == "ann"


def test_fair_user_serves_the_user_with_the_least_and_shows_that_order(model):
    model.nodes(cpu=4)
    model.queue("team", ordering="FairUser")
    model.pods("ann", 6, cpu=1, annotations=by("ann")["annotations"] | {"muster.dev/priority": "9"})
    model.pods("bob", 2, cpu=1, **by("bob"))
    model.pod("cy", cpu=1, **by("cy"))
    order = sorted(model.gated(), key=lambda name: model.standing(name).position)
    assert order == ["bob0", "cy", "bob1", "ann4", "ann5"]
    model.finish("ann0", "ann1")
    assert model.running() == ["ann2", "ann3", "bob0", "cy"]
