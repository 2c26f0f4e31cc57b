"""What shields a borrower, what the owner of the guarantee is told, and the deadline."""

import pytest

from muster.engine.model.decisions import Evict
from support.borrowing import borrow, budget
from support.manifests import pod_group, reservation

DAY = 86400
WEB = {"app": "web"}


def by_priority(model):
    borrow(model, "holder", 4, priority=1000)


def by_budget(model):
    model.add(budget("mine", 0, WEB))
    borrow(model, "holder", 4, labels=WEB)


def by_reservation(model):
    model.add(reservation("r", cpu=4, queue="borrower", ttl="8760h"))
    model.pod("holder", cpu="1m", reservation="r")


def by_grace(model):
    borrow(model, "holder", 4, terminationGracePeriodSeconds=DAY)


def by_deleting_slowly(model):
    borrow(model, "holder", 4)
    model.terminate("holder", DAY)


def by_deleting_a_member_slowly(model):
    model.add(pod_group("g", 2, queue="borrower"))
    model.pod("holder", cpu="3999m", group="g")
    model.pod("mate", cpu="1m", group="g", priority=1000)
    model.terminate("holder", DAY)


def by_daemon_set(model):
    model.pod("holder", cpu=4, queue="borrower", annotations={"muster.dev/daemon": "true"})


SHIELDS = [
    (by_priority, "a higher priority"),
    (by_budget, "a PodDisruptionBudget"),
    (by_reservation, "a Reservation"),
    (by_grace, "a long grace period"),
    (by_deleting_slowly, "a long grace period"),
    (by_deleting_a_member_slowly, "a higher priority and a long grace period"),
    (by_daemon_set, "being a DaemonSet's"),
]


@pytest.mark.parametrize(("hold", "shield"), SHIELDS)
def test_without_a_deadline_the_owner_is_told_who_holds_its_room(model, hold, shield):
    model.nodes(cpu=4)
    hold(model)
    model.pod("asker", cpu=4)
    model.wait(3600)
    told = f"guarantee of queue team, whose room is lent to queue borrower, shielded by {shield}."
    assert f"{told} Set preemption.deadline" in model.why("asker").message
    assert model.engine.census().owed_since == {model.engine.queues.named("team"): model.now - 3600}


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("hold", [hold for hold, _ in SHIELDS])
def test_nothing_shields_a_borrower_from_the_deadline(model, hold, restart):
    model.nodes(cpu=4)
    model.queue("team", preemption={"deadline": "10m"})
    hold(model)
    model.pod("asker", cpu=4)
    model.wait(595)
    assert "Nothing shields them from" in model.why("asker").message
    if restart:
        model.restart()
    model.wait(8)
    assert (model.running(), model.placeholders()) == (["asker"], [])


def test_at_the_deadline_the_unshielded_go_first_and_a_guarantee_still_holds(model):
    model.nodes(3, cpu=1)
    model.queue("team", preemption={"deadline": "0s"})
    model.queue("other", guaranteed={"cpu": 1})
    model.pod("guaranteed", cpu=1, queue="other")
    borrow(model, "plain")
    borrow(model, "high", priority=1000)
    for asker, evicted in enumerate((["plain"], ["high", "plain"], ["high", "plain"])):
        model.pod(f"asker{asker}", cpu=1)
        model.wait(3)
        assert model.evicted() == evicted


def test_a_deadline_gives_no_right_beyond_the_guarantee(model):
    model.nodes(cpu=8)
    model.queue("team", preemption={"deadline": "1m", "policy": "ReclaimAndPriority"})
    borrow(model, "holder", 8, priority=1000)
    model.pod("asker", cpu=5)
    model.wait(600)
    assert (model.evicted(), "guarantee" in model.why("asker").message) == ([], False)


def test_before_the_deadline_victims_have_their_own_grace(model):
    model.nodes(cpu=4)
    model.queue("team", preemption={"deadline": "10m"})
    borrow(model, "holder", 4, terminationGracePeriodSeconds=60)
    model.pod("asker", cpu=4)
    model.wait(60)
    assert [evict.grace for evict in model.log if isinstance(evict, Evict)] == [None]


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("mode", ["AllOrNothing", "Trickle"])
def test_borrowed_places_that_nobody_has_claimed_are_reclaimed(model, mode, restart):
    model.nodes(4, cpu=1)
    model.add(reservation("r", 4, cpu=1, queue="borrower", ttl="8760h", mode=mode))
    model.pod("member", cpu=1, reservation="r")
    model.pods("asker", 2, cpu=1)
    model.wait(35)
    if restart:
        model.restart()
    assert (model.running(), model.evicted()) == (["asker0", "asker1", "member"], [])
    assert model.status("r", "Reservation").reserved == 2
    assert "places go to pod team/asker0" in model.notices("Preempted")[0]
    model.finish("asker0", "asker1")
    assert model.status("r", "Reservation").phase == "Available"


def test_places_within_a_guarantee_stay(model):
    model.nodes(4, cpu=1)
    model.queue("team", preemption={"deadline": "1m"})
    model.queue("other", guaranteed={"cpu": 3})
    model.add(reservation("r", 4, cpu=1, queue="other"))
    model.pods("asker", 2, cpu=1)
    model.wait(120)
    assert (model.running(), len(model.placeholders())) == (["asker0"], 3)


def test_the_deadline_of_the_parent_with_the_guarantee_holds_for_its_children(model):
    model.nodes(cpu=4)
    model.queue("borrower")
    model.queue("top", guaranteed={"cpu": 4}, preemption={"deadline": "1m"})
    model.queue("team", parent="top")
    model.pod("holder", cpu=4, queue="borrower", priority=100)
    model.pod("asker", cpu=4)
    model.wait(55)
    assert "Nothing shields them from" in model.why("asker").message
    model.wait(10)
    assert model.running() == ["asker"]


def test_earlier_work_beyond_the_guarantee_holds_up_its_queue_only_until_the_deadline(model):
    model.nodes(cpu=8)
    model.queue("borrower")
    model.queue("team", guaranteed={"cpu": 4}, preemption={"deadline": "1m"})
    model.pods("holder", 8, cpu=1, queue="borrower")
    model.pod("large", cpu=7)
    model.wait(600)
    model.pod("asker", cpu=2)
    model.wait(55)
    assert not model.evicted()
    model.wait(10)
    assert model.running("asker")

    model.finish(*model.running("holder"))
    model.pod("next", cpu=2)
    model.wait(120)
    assert model.gated() == ["large", "next"]
    model.finish("asker")
    assert model.running() == ["large"]


def test_without_a_deadline_it_reclaims_once_the_earlier_work_stops_gathering(model):
    model.nodes(cpu=8)
    model.pods("holder", 8, cpu=1, queue="borrower")
    model.pod("large", cpu=7)
    model.wait(600)
    model.pod("asker", cpu=2)
    model.wait(7 * 3600)
    assert (model.gated(), len(model.evicted())) == (["large"], 2)
