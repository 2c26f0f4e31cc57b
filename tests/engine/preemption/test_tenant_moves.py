"""What the histories with a hostile tenant have found against guarantees."""

import pytest

from model.draws import HOST, ZONE
from model.filters import REQUIRED
from model.pods import key_of
from model.workloads import DaemonSet, run, run_for
from muster.api.duration import format_time
from muster.engine.model.decisions import Evict
from support.manifests import pod_template, priority_class, reservation

DAY = 86400


@pytest.fixture
def model(model):
    model.nodes(cpu=4, labels={ZONE: "east"})
    model.queue("team", preemption={"delay": "5s", "deadline": "40s"})
    model.preempting = True
    return model


@pytest.mark.parametrize(("cpu", "admitted"), [(3, 1), (4, 0)])
def test_a_daemon_set_does_not_displace_guaranteed_work(model, cpu, admitted):
    model.pod("owned", cpu=cpu)
    run(model, DaemonSet(model, "agent", queue="borrower", cpu=1, priority=1000))
    assert (model.running("owned"), model.used("borrower")) == (["owned"], admitted)


@pytest.mark.parametrize("priority", [0, 1000])
def test_a_daemon_set_does_not_take_back_what_the_deadline_freed(model, priority):
    agent = DaemonSet(model, "agent", queue="borrower", cpu=1, priority=priority)
    run(model, agent)
    model.pod("asker", cpu=4)
    run_for(model, 42, agent)
    assert model.running() == ["asker"]


def test_a_daemon_sets_vacancy_is_no_shield_from_the_deadline(model):
    run(model, DaemonSet(model, "agent", queue="borrower", cpu=1))
    model.pod("asker", cpu=4)
    model.wait(39)
    model.delete("Pod", *model.running())
    model.wait(3)
    assert model.running() == ["asker"]


def test_a_placeholder_that_is_deleted_slowly_goes_at_once(model):
    model.add(reservation("r", cpu=4, queue="borrower"))
    model.terminate(key_of(model.placeholders()[0]), DAY)
    model.pod("asker", cpu=4)
    model.wait(7)
    assert model.running() == ["asker"]


def test_the_first_booking_keeps_nothing_from_guaranteed_work_that_waits_already(model):
    model.queue("borrower", overtakeFor="0s")
    model.pod("first", cpu=1)
    model.pod("large", cpu=4, queue="borrower")
    askers = model.pods("asker", 3, cpu=1)
    start = format_time(model.now + DAY)
    model.add(reservation("r", 2, cpu=1, queue="borrower", startTime=start))
    model.wait(7)
    assert model.running("asker") == askers


@pytest.mark.parametrize("size", [1, 4])
def test_a_queue_keeps_no_room_by_evicting_its_own_slow_pods(model, size):
    model.queue("borrower", preemption={"policy": "ReclaimAndPriority", "delay": "1s"})
    model.pod("slow", cpu=4, queue="borrower", terminationGracePeriodSeconds=DAY)
    model.pod("urgent", cpu=size, queue="borrower", priority=1000)
    model.wait(2)
    assert model.evicted() == ["slow"]
    model.pod("asker", cpu=4)
    model.wait(42)
    assert model.running() == ["asker"]


def repelling(namespace):
    term = {"labelSelector": {}, "namespaces": [namespace], "topologyKey": ZONE}
    return {"affinity": {"podAntiAffinity": {REQUIRED: [term]}}}


@pytest.mark.parametrize("count", [1, 3])
def test_borrowers_that_repel_guaranteed_work_from_a_whole_zone_are_evicted(model, count):
    (empty,) = model.nodes(cpu=4, labels={ZONE: "east"})
    first = {HOST: next(iter(model.objects["Node"]))}
    model.namespace("borrower")
    model.pod("harmless", cpu=1, namespace="borrower", nodeSelector=first)
    held = model.pods(
        "held", count, cpu=1, namespace="borrower", nodeSelector=first, **repelling("team")
    )
    model.pod("asker", cpu=1, nodeSelector={HOST: empty})
    model.wait(7)
    assert (model.running(), model.evicted()) == (["asker", "harmless"], held)


@pytest.mark.parametrize("mode", ["AllOrNothing", "Trickle"])
def test_places_that_repel_an_asker_do_not_come_back_before_it_starts(model, mode):
    model.nodes(cpu=4, labels={ZONE: "east"})
    model.namespace("borrower")
    model.add(reservation("r", 3, cpu=1, namespace="borrower", mode=mode, **repelling("team")))
    model.pod("asker", cpu=1)
    model.wait(7)
    assert model.running() == ["asker"]


def test_an_asker_plans_again_if_the_victims_of_another_are_spared(model):
    model.queue("team", guaranteed={"cpu": 3})
    model.queue("second", guaranteed={"cpu": 1}, preemption={"delay": "5s"})
    model.pods("held", 2, cpu=2, queue="borrower")
    refusals = ["it would violate the pod's disruption budget"]
    model.refuse = lambda write: isinstance(write, Evict) and refusals and refusals.pop()
    model.pod("large", cpu=3)
    model.pod("small", cpu=1, queue="second")
    model.wait(8)
    assert model.running("small") == ["small"]


def test_a_new_borrower_cannot_keep_out_an_asker_whose_victims_are_leaving(model):
    model.namespace("borrower")
    model.pod("held", cpu=3, namespace="borrower", terminationGracePeriodSeconds=10)
    model.pod("asker", cpu=2)
    model.nodes(cpu=1, labels={ZONE: "east"})
    model.wait(6)
    model.pod("new", cpu=1, namespace="borrower", priority=1000, **repelling("team"))
    model.delete("Pod", "borrower/held")
    assert model.running() == ["asker"]
    model.delete("Pod", "asker")
    assert model.running() == ["new"]


@pytest.mark.parametrize("mode", ["AllOrNothing", "Trickle"])
def test_places_are_reclaimed_in_the_step_in_which_they_are_granted(model, mode):
    model.queue("borrower", overtakeFor="0s")
    model.pod("shielded", cpu=4, queue="borrower", priority=1000)
    model.add(reservation("r", 2, cpu=2, queue="borrower", mode=mode))
    model.pod("asker", cpu=2)
    model.wait(10)
    model.finish("shielded")
    model.wait(2)
    assert model.running() == ["asker"]


@pytest.mark.parametrize("head_start", [0, 1])
def test_a_reservation_that_has_just_lost_a_place_does_not_evict_for_its_old_ask(model, head_start):
    model.queue("borrower", preemption={"policy": "ReclaimAndPriority", "delay": "5s"})
    model.pods("low", 3, cpu=1, queue="borrower")
    model.add(priority_class("urgent", 1000))
    urgent = pod_template(cpu=1, priorityClassName="urgent")
    model.add(reservation("r", 2, queue="borrower", mode="Trickle", template=urgent))
    model.wait(head_start)
    model.pod("asker", cpu=1)
    model.wait(12)
    assert (model.running("asker"), len(model.placeholders())) == (["asker"], 2)


@pytest.mark.parametrize("restarted", [False, True])
def test_an_unbound_borrower_does_not_land_in_a_lifted_askers_room(model, restarted):
    (other,) = model.nodes(cpu=4)
    model.pod("held", cpu=2, queue="borrower", nodeSelector={HOST: other})
    model.scheduling = False
    model.pod("roaming", cpu=1, queue="borrower")
    if restarted:
        model.restart()
    model.pod("asker", cpu=4)
    model.scheduling = True
    model.wait(7)
    assert model.running("asker") == ["asker"]


def contest(model, nodes):
    """Two equal queues, of which `rival` may evict its own pods."""
    model.nodes(nodes - 1, cpu=4)
    model.queue("rival", preemption={"policy": "ReclaimAndPriority", "delay": "0s"})
    model.queue("equal")
    model.pod("kept", cpu=4, queue="rival", priority=1000)


@pytest.mark.parametrize(("pawns", "cpu", "evicted"), [(1, 4, 0), (3, 2, 2)])
def test_evicting_a_small_pod_of_its_own_wins_a_queue_no_turn(model, pawns, cpu, evicted):
    contest(model, nodes=2)
    model.pods("pawn", pawns, cpu=1, queue="rival")
    model.pod("waits", cpu=4, queue="equal")
    model.wait(600)
    model.pod("urgent", cpu=cpu, queue="rival", priority=1000)
    model.wait(60)
    assert (len(model.evicted()), model.used("rival")) == (evicted, 4 + pawns)


def test_one_that_evicts_by_priority_takes_no_other_room_out_of_turn(model):
    contest(model, nodes=3)
    model.pod("slow", cpu=4, queue="rival", terminationGracePeriodSeconds=DAY)
    model.pods("theirs", 2, cpu=4, queue="equal")
    model.pod("urgent", cpu=4, queue="rival", priority=1000)
    model.wait(60)
    model.finish("theirs0")
    assert model.gated() == ["urgent"]
    assert "leaving to make room for it" in model.why("urgent").message
    model.delete("Pod", "slow")
    assert model.running() == ["kept", "theirs1", "urgent"]


def test_a_claimant_that_placeholders_would_keep_off_its_place_is_not_let_in(model):
    model.pod("owned", cpu=4)
    model.nodes(cpu=4)
    model.add(reservation("r", 2, cpu=1, queue="borrower"))
    term = {"labelSelector": {}, "topologyKey": HOST}
    alone = {"podAntiAffinity": {REQUIRED: [term]}}
    model.pod("claimant", cpu=1, reservation="r", priority=1000, affinity=alone)
    assert (model.running(), model.gated()) == (["owned"], ["claimant"])
    assert "place" in model.why("claimant").message
    model.edit("Reservation", "r", replicas=1)
    assert model.running() == ["claimant", "owned"]
