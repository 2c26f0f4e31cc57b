"""A large group is not stepped for each pod's progress, and decides what it would if it were."""

import math
import os
import random

import pytest

from model.cluster import Model
from model.controllers import gang_job
from model.draws import HOST, ZONE
from model.filters import REQUIRED
from model.histories import play
from model.history import History
from model.writes import summarize
from muster.engine.groups.life import Life
from muster.engine.model import group
from support.manifests import pod_group, reservation

SEEDS = range(*map(int, os.environ.get("MUSTER_PROGRESS", "0:8").split(":")))
MEMBERS = {"labelSelector": {"matchLabels": {"app": "g"}}}
SPREAD = [
    MEMBERS | {"topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    for key in (ZONE, HOST)
]
RULES = {
    "plain": {},
    "apart": {"affinity": {"podAntiAffinity": {REQUIRED: [MEMBERS | {"topologyKey": HOST}]}}},
    "spread": {"topologySpreadConstraints": SPREAD},
}


def decided(model):
    """Placeholders have random names, and messages may catch up a moment later."""
    summaries = (s for s in map(summarize, model.log) if s.action != "Notice")
    return [(s.action, s.subject.partition("-place-")[0], s.node) for s in summaries]


def with_and_without(run, large):
    outcomes = []
    for size in (large, math.inf):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(group, "LARGE", size)
            outcomes.append(run())
    return outcomes


def trickle(model):
    """A step for every event."""
    while model.events or model.write(1) or model.schedule():
        model.deliver(1)
    model.step()


def cluster(nodes):
    model = Model()
    model.eager = model.auditing = False
    for zone in "ab":
        model.nodes(nodes // 2, cpu=4, labels={ZONE: zone})
    return model


def arrive(model, names, **template):
    for name in names:
        model.pod(name, group="g", cpu=1, labels={"app": "g"}, **template)
        trickle(model)


@pytest.fixture
def steps(monkeypatch):
    stepped, step = [], Life.step
    monkeypatch.setattr(Life, "step", lambda life, g: (stepped.append(g), step(life, g))[1])
    monkeypatch.setattr(group, "LARGE", 2)
    return stepped


@pytest.mark.parametrize("rules", RULES)
@pytest.mark.parametrize("spare", [0, 1])
def test_a_gang_of_three_times_the_size_is_stepped_no_more_often(steps, rules, spare):
    counts = []
    for minimum in (4, 12):
        model, members = cluster(24), [f"g{n}" for n in range(minimum * (1 + spare))]
        model.add(pod_group("g", minimum, readyTimeout="1m"))
        arrive(model, members[: minimum - 1], **RULES[rules])
        assert model.running() == model.placeholders() == []
        arrive(model, members[minimum - 1 :], **RULES[rules])
        assert (model.status("g").phase, len(model.running())) == ("Running", len(members))
        for name in members:
            model.finish(name)
            trickle(model)
        assert (model.status("g").phase, model.used()) == ("Finished", 0)
        counts.append(len(steps))
        steps.clear()
    assert counts[0] == counts[1]


def test_the_message_and_the_feasibility_of_an_incomplete_gang_catch_up():
    model = cluster(10)
    model.add(pod_group("g", 60))
    arrive(model, [f"g{n}" for n in range(38)])
    model.wait(0.1)
    assert "38 of 60 pods exist" in model.status("g").message
    arrive(model, [f"h{n}" for n in range(3)])
    model.wait(0.1)
    assert model.status("g").phase == "Infeasible"


@pytest.mark.usefixtures("steps")
def test_a_successor_that_fails_as_soon_as_it_is_bound_is_a_loss():
    model = cluster(4)
    job = gang_job(model, "job", 6, completions=12, cpu=1)
    trickle(model)
    model.finish("job0")
    trickle(model)
    job.sync()
    trickle(model)
    model.finish("job6", phase="Failed")
    trickle(model)
    assert "below its minimum" in model.status(job.gang).message


def crowded_between_two_handovers():
    model = cluster(8)
    model.add(pod_group("g", 8))
    model.pods("g", 8, group="g", cpu=1, labels={"app": "g"}, **RULES["spread"])
    while len(model.running("g")) < 3:
        model.deliver(1)
        model.write(1)
        model.schedule()
    taken = {model.node_of(name) for name in model.running("g")}
    others = [node for node in model.objects["Node"] if node not in taken]
    for node in others:
        model.pod(f"x{node}", gated=False, cpu=1, labels={"app": "g"}, nodeName=node)
    model.pod("extra", gated=False, cpu=1, labels={"app": "g"}, nodeName=others[0])
    model.events.rotate(len(others) + 1)  # they are seen before the third member's binding
    trickle(model)
    assert len(model.running("g")) == 8
    return decided(model)


def test_a_spread_gang_sees_the_pods_that_come_between_two_handovers():
    spared, stepped = with_and_without(crowded_between_two_handovers, 2)
    assert spared == stepped


def a_troubled_life(seed):
    chance, model = random.Random(seed), cluster(16)
    rules, members = RULES[chance.choice([*RULES, "spread"])], [f"g{n}" for n in range(12)]
    model.namespace("outside", managed=False)
    if not rules and chance.random() < 0.5:
        model.add(reservation("r", 12, cpu=1))
        rules = {"reservation": "r"}
    model.add(pod_group("g", chance.choice((8, 12)), readyTimeout=chance.choice(("1m", None))))

    def trouble(number):
        name, running = f"x{number}", model.running("g")
        if (kind := chance.randrange(3)) == 0:
            node = chance.choice(list(model.objects["Node"]))
            model.pod(name, gated=False, cpu="1m", labels={"app": "g"}, nodeName=node)
        elif running:
            model.finish(chance.choice(running), phase=("Failed", "Succeeded")[kind - 1])
            model.pod(f"g{name}", group="g", cpu=1, labels={"app": "g"}, **rules)

    for number in range(400):
        if members and chance.random() < 0.5:
            model.pod(members.pop(), group="g", cpu=1, labels={"app": "g"}, **rules)
        if chance.random() < 0.01:
            trouble(number)
        model.deliver(chance.choice((1, 1, 3)))
        model.write(chance.choice((1, 3)))
        if chance.random() < 0.5:
            model.schedule()
    trickle(model)
    return decided(model)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_troubled_life_has_the_same_decisions(seed):
    spared, stepped = with_and_without(lambda: a_troubled_life(seed), 2)
    assert spared == stepped


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_a_random_history_keeps_the_promises_if_every_group_counts_as_large(seed, monkeypatch):
    monkeypatch.setattr(group, "LARGE", 1)
    play(History(seed))
