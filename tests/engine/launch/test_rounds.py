"""No outside pod gets a place, however the handovers, stops and writes on a node interleave."""

import random

import pytest

from model.cluster import Model
from model.pods import bound_to, nominated_to
from muster.engine.model.decisions import Lift, Nominate, Release
from support.manifests import pod_group, reservation

SEEDS = range(12)
SPARK = [{"name": "driver"}, {"name": "executor", "minMember": 6, "resources": {"cpu": 1}}]


@pytest.fixture
def model():
    model = Model()
    model.namespace("outside", managed=False)
    return model


def outsider(model, name="outsider", **template):
    return "outside/" + model.pod(name, namespace="outside", gated=False, cpu=1, **template)


def state(model):
    status = model.status("r", "Reservation")
    return status.phase, status.reserved, status.claimed


def stagger(model, seed, actions):
    """Do each while those before it are at any stage."""
    chance, model.eager = random.Random(seed), False
    for action in actions:
        action()
        for _ in range(chance.randint(1, 3)):
            model.deliver(chance.randint(1, 3))
            model.write(chance.randint(1, 2))
            model.schedule()
    for _ in range(60):
        model.deliver(chance.randint(1, 3))
        model.write(1)
        model.schedule()
    model.eager = True
    model.settle()


def arrivals(model, count, **marks):
    return [lambda i=i: model.pod(f"p{i}", cpu=1, **marks) for i in range(count)]


@pytest.mark.parametrize("seed", SEEDS)
def test_lone_pods_get_every_place_of_a_full_node(model, seed):
    model.nodes(cpu=8)
    model.add(reservation("r", 8, cpu=1))
    waiting = outsider(model)
    stagger(model, seed, arrivals(model, 8, reservation="r"))
    assert (len(model.running("p")), model.node_of(waiting)) == (8, None)


@pytest.mark.parametrize("seed", SEEDS)
def test_gangs_in_a_reservation_get_every_place(model, seed):
    model.nodes(2, cpu=3)
    model.add(reservation("r", 6, cpu=1))
    waiting = outsider(model)
    gangs = [lambda g=g: model.gang(f"p{g}", 2, cpu=1, reservation="r") for g in "abc"]
    stagger(model, seed, gangs)
    assert (len(model.running("p")), model.node_of(waiting)) == (6, None)


@pytest.mark.parametrize("seed", SEEDS)
def test_executors_get_every_place_of_their_role(model, seed):
    model.nodes(cpu=7)
    model.add(pod_group("g", roles=SPARK))
    model.pod("driver", cpu=1, group="g", role="driver")
    waiting = outsider(model)
    stagger(model, seed, arrivals(model, 6, group="g", role="executor"))
    assert (len(model.running("p")), model.node_of(waiting)) == (6, None)


def test_a_round_waits_until_the_last_one_on_its_node_is_bound(model):
    model.nodes(cpu=3)
    model.add(reservation("r", 3, cpu=1))
    model.scheduling = False
    model.pod("first", cpu=1, reservation="r")
    model.log.clear()
    model.pod("second", cpu=1, reservation="r")
    model.pod("third", cpu=1, reservation="r")
    assert not model.log
    model.scheduling = True
    model.settle()
    steps = [type(d) for d in model.log if isinstance(d, Nominate | Release | Lift)]
    assert steps == [Nominate, Nominate, Release, Release, Lift, Lift]


def test_a_pod_that_is_never_tried_does_not_hold_up_its_node_for_long(model):
    model.nodes(cpu=2)
    model.add(reservation("r", 2, cpu=1))
    model.scheduling = False
    model.pod("first", cpu=1, reservation="r")
    model.pod("second", cpu=1, reservation="r")
    model.wait(6)
    assert model.gated() == []


def test_a_claimant_that_is_deleted_before_its_round_leaves_the_placeholder_alone(model):
    model.nodes(cpu=2)
    model.add(reservation("r", 2, cpu=1))
    model.scheduling = False
    model.pod("first", cpu=1, reservation="r")
    before = model.placeholders()
    model.pod("second", cpu=1, reservation="r")
    model.delete("Pod", "second")
    assert (model.placeholders(), state(model)) == (before, ("Available", 2, 1))


@pytest.mark.parametrize("writes", range(1, 5))
def test_a_handover_keeps_its_place_wherever_the_operator_was_killed(model, writes):
    model.nodes(2, cpu=1)
    model.add(reservation("r", 2, cpu=1))
    waiting = outsider(model)
    model.eager = False
    model.pod("p", cpu=1, reservation="r")
    for _ in range(writes):
        model.deliver()
        model.write(1)
    model.restart()
    stagger(model, 0, [])
    assert (model.running(), model.node_of(waiting)) == (["p"], None)


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("successor", [False, True])
def test_a_reservation_keeps_the_place_of_a_pod_that_is_stopping(model, successor, restart):
    model.nodes(cpu=1)
    model.queue("team", max={"cpu": 1})
    model.add(reservation("r", 1, cpu=1))
    model.pod("old", cpu=1, reservation="r")
    waiting = outsider(model)
    model.terminate("old")
    new = model.pods("new", int(successor), cpu=1, reservation="r")
    if restart:
        model.restart()
    assert (model.used(), state(model)) == (1, ("Available", 1, 1))
    stagger(model, 0, [lambda: (model.delete("Pod", "old"), model.schedule())])
    assert (model.running(), model.node_of(waiting)) == (new, None)
    assert (model.used(), state(model)) == (1, ("Available", 1, len(new)))
    assert not model.notices("PlaceLost")


@pytest.mark.parametrize("restart", [False, True])
def test_a_gang_keeps_the_place_of_a_member_that_is_stopping(model, restart):
    model.nodes(cpu=2)
    model.gang("g", 2, cpu=1, owned=True)
    waiting = outsider(model)
    model.terminate("g0")
    if restart:
        model.restart()
    stagger(model, 0, [lambda: (model.delete("Pod", "g0"), model.schedule())])
    model.pod("g2", cpu=1, group="g", owned=True)
    assert (model.running(), model.node_of(waiting)) == (["g1", "g2"], None)


@pytest.mark.parametrize("seed", SEEDS)
def test_members_that_stop_and_successors_that_arrive_lose_no_place(model, seed):
    model.nodes(cpu=6)
    model.add(reservation("r", 6, cpu=1))
    old = model.pods("old", 4, cpu=1, reservation="r")
    waiting = outsider(model)
    actions = arrivals(model, 6, reservation="r") + [lambda n=n: model.terminate(n) for n in old]
    random.Random(seed).shuffle(actions)
    stagger(model, seed, actions)
    stagger(model, seed, [lambda n=n: model.delete("Pod", n) for n in old])
    assert (len(model.running("p")), model.node_of(waiting)) == (6, None)


def test_a_pod_that_is_slow_to_stop_holds_up_its_neighbours_only_briefly(model):
    (node,) = model.nodes(cpu=2)
    model.add(reservation("r", 2, cpu=1))
    model.pod("old", cpu=1, reservation="r")
    waiting = outsider(model)
    model.terminate("old", grace=3600)
    model.pod("new", cpu=1, reservation="r")
    model.wait(11)
    assert (model.running(), model.node_of(waiting)) == (["new", "old"], None)
    assert [nominated_to(place) for place in model.placeholders()] == [node]


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("slow_first", [False, True])
@pytest.mark.parametrize("claimed", [False, True])
def test_a_place_is_kept_while_its_neighbour_is_slow_to_stop(model, claimed, slow_first, restart):
    model.nodes(cpu=2)
    model.add(reservation("r", 2, cpu=1))
    for name in ("quick", "slow"):
        model.pod(name, cpu=1, reservation="r")
    waiting = outsider(model)
    model.terminate("quick")
    if slow_first:
        model.terminate("slow", grace=3600)
        model.delete("Pod", "quick")
        assert not [place for place in model.placeholders() if place["status"].get("conditions")]
    else:  # its heir is lifted just as the neighbour's hides the room
        model.scheduling = False
        model.delete("Pod", "quick")
        model.terminate("slow", grace=3600)
        model.wait(2)
        model.scheduling = True
    if restart:
        model.restart()
    kept = model.placeholders()
    model.wait(600)
    assert (model.placeholders(), model.node_of(waiting)) == (kept, None)
    if claimed:
        model.pod("new", cpu=1, reservation="r")
        model.wait(11)
        assert model.running() == ["new", "slow"]
    model.delete("Pod", "slow")
    assert (state(model), model.node_of(waiting)) == (("Available", 2, claimed), None)


@pytest.mark.parametrize("ending", ["deleted", "scaled down", "expired"])
def test_a_place_that_is_no_longer_wanted_is_not_kept(model, ending):
    model.nodes(cpu=1)
    model.add(reservation("r", 1, cpu=1, ttl="10s"))
    model.pod("old", cpu=1, reservation="r")
    model.terminate("old")
    if ending == "deleted":
        model.delete("Reservation", "r")
    elif ending == "expired":
        model.wait(11)
    else:
        model.edit("Reservation", "r", replicas=0)
    assert model.placeholders() == []


def lift_unseen(model):
    """Leave a claimant lifted and nominated, before kube-scheduler has tried it."""
    (node,) = model.nodes(cpu=1)
    model.add(reservation("r", 1, cpu=1))
    model.scheduling = False
    model.pod("p", cpu=1, reservation="r")
    return node


def report_unschedulable(model, nominated, reason="Unschedulable"):
    conditions = [{"type": "PodScheduled", "reason": reason}]
    model.get("p")["status"] |= {"conditions": conditions, "nominatedNodeName": nominated}
    model.edit("Pod", "p")


@pytest.mark.parametrize("reason", ["Unschedulable", "SchedulerError"])
def test_a_cleared_nomination_is_written_again(model, reason):
    node = lift_unseen(model)
    report_unschedulable(model, "", reason)
    assert nominated_to(model.get("p")) == node


def test_a_queued_write_does_not_erase_the_schedulers_later_nomination(model):
    lift_unseen(model)
    model.eager = False
    for nominated in ("", "elsewhere"):
        report_unschedulable(model, nominated)
        model.deliver()
    model.wait(200)
    assert nominated_to(model.get("p")) == "elsewhere"


def test_a_nomination_of_the_schedulers_own_is_left_alone(model):
    lift_unseen(model)
    report_unschedulable(model, "elsewhere")
    model.wait(200)
    assert model.notices("NotBound")
    assert nominated_to(model.get("p")) == "elsewhere"


def test_a_place_lost_in_a_handover_is_reported_and_replaced_ahead_of_waiting_work(model):
    node = lift_unseen(model)
    outsider(model, priority=1)
    model.pod("other", cpu=1)
    model.scheduling = True
    model.settle()
    (notice,) = model.notices("PlaceLost")
    assert f"node {node}: pod p could not be bound" in notice
    assert state(model)[:2] == ("Reserving", 0)
    model.wait(400)
    model.nodes(cpu=1)
    assert (state(model), model.gated()) == (("Available", 1, 1), ["other"])
    assert bound_to(model.get("p"))


@pytest.mark.parametrize("how", ["preempted", "ended abruptly"])
def test_a_place_that_an_outsider_gets_is_reported_and_replaced(model, how):
    model.nodes(cpu=1)
    model.add(reservation("r", 1, cpu=1))
    if how == "preempted":
        model.preempting = True
        outsider(model, priority=1)
    else:
        model.pod("p", cpu=1, reservation="r")
        outsider(model)
        model.finish("p")
    assert (len(model.notices("PlaceLost")), state(model)[1]) == (1, 0)
    model.nodes(cpu=1)
    assert state(model) == ("Available", 1, 0)


def test_a_gang_in_which_only_some_members_have_a_spread_starts_at_its_first_attempt(model):
    model.nodes(cpu=3)
    model.nodes(cpu=1, memory="1Gi")
    selector = {"matchLabels": {"muster.dev/pod-group": "g"}}
    rule = {"topologyKey": "kubernetes.io/hostname", "labelSelector": selector, "maxSkew": 1}
    spread = [rule | {"whenUnsatisfiable": "DoNotSchedule"}]
    model.add(pod_group("g", 2))
    model.pod("plain", cpu=1, memory="2Gi", group="g")
    model.pod("spread", cpu=2, group="g", topologySpreadConstraints=spread)
    assert model.running() == ["plain", "spread"]


@pytest.mark.parametrize("latecomer", ["claimant", "replacement"])
def test_a_waiting_gangs_nomination_does_not_hide_room_that_another_is_given(model, latecomer):
    (node,) = model.nodes(cpu=5)
    model.queue("team", overtakeFor="0s")
    model.add(reservation("r", 1, cpu=1))
    model.gang("a", 2, cpu=1, owned=True)
    model.gang("g", 2, cpu=2)
    assert nominated_to(model.get("g0")) == node
    if latecomer == "claimant":
        model.pod("p", cpu=1, reservation="r")
    else:
        model.delete("Pod", "a0")
        model.pod("p", cpu=1, group="a", owned=True)
    assert model.node_of("p") == node
    assert nominated_to(model.get("g0")) == node


def test_a_place_that_is_handed_over_unseen_does_not_get_lone_pods_nominated(model):
    model.nodes(2)
    model.add(reservation("r", 1, cpu=1, mode="Trickle"))
    model.eager = False
    model.delete("Pod", model.placeholders()[0]["metadata"]["name"])
    model.deliver()
    model.pod("p", cpu=1, reservation="r")
    model.deliver()
    model.eager = True
    model.settle()
    model.log.clear()
    model.pod("lone", cpu=1)
    assert [type(d) for d in model.log if isinstance(d, Nominate | Lift)] == [Lift]


@pytest.mark.parametrize("ends_with", ["binding", "a second"])
def test_an_heir_is_not_nominated_while_that_would_hide_a_lifted_pods_room(model, ends_with):
    (node,) = model.nodes(cpu=2)
    model.add(reservation("r", 2, cpu=1))
    model.pod("stopping", cpu=1, reservation="r")
    model.scheduling = False
    model.pod("lifted", cpu=1, reservation="r")
    model.terminate("stopping")
    (heir,) = model.placeholders()
    assert not model.gated() and not nominated_to(heir)
    if ends_with == "binding":
        model.scheduling = True
        model.settle()
        assert model.node_of("lifted") == node
    else:
        model.wait(1)
    assert nominated_to(heir) == node


@pytest.mark.parametrize("seed", SEEDS)
def test_a_replacement_that_waits_for_its_round_does_not_double_its_place(model, seed):
    model.nodes(cpu=7)
    model.add(pod_group("g", roles=SPARK))
    model.pod("driver", cpu=1, group="g", role="driver")
    old = model.pods("old", 6, cpu=1, group="g", role="executor")
    for name in old:
        model.terminate(name)
    new, refused = model.pods("new", 6, cpu=1, group="g", role="executor"), []
    model.on_step = lambda _: refused.extend(
        n for n in new if model.get(n)["status"].get("conditions")
    )
    stagger(
        model, seed, [lambda: model.delete("Pod", old[0]), lambda: model.delete("Pod", *old[1:])]
    )
    assert (model.running("new"), refused) == (new, [])
