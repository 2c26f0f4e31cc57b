"""Whose turn it is, among queues and among applications."""

from collections import Counter

import pytest

from model.cluster import Model
from support.manifests import GPU


def shares(model):
    return Counter(name.split("-")[0] for name in model.running())


def churn(model, rounds):
    for turn in range(rounds):
        running = model.running()
        model.finish(running[turn * 7 % len(running)])
        model.wait(1)


@pytest.mark.parametrize("overtake_for", ["0s", "1h"])
def test_weights_settle_at_their_ratio(overtake_for):
    model = Model({"overtakeFor": overtake_for})
    model.nodes(2, cpu=8)
    model.queue("light", weight=1)
    model.queue("heavy", weight=3)
    model.pods("light-", 70, cpu=1, queue="light")
    model.pods("heavy-", 70, cpu=1, queue="heavy")
    seen = Counter()
    churn(model, 30)
    for _ in range(20):
        churn(model, 1)
        seen += shares(model)
    assert seen["heavy"] / seen.total() == pytest.approx(0.75, abs=0.04)


def test_queues_under_their_guarantee_come_first_at_every_level(model):
    model.queue("org", guaranteed={"cpu": 6})
    model.queue("a", parent="org", guaranteed={"cpu": 4})
    model.queue("b", parent="org", weight=100)
    model.queue("c", weight=100)
    for queue in "cba":
        model.pods(f"{queue}-", 8, cpu=1, queue=queue)
    model.nodes(cpu=6)
    assert shares(model) == {"a": 4, "b": 2}


def test_the_dominant_resource_is_what_is_shared(model):
    model.queue("cpu")
    model.queue("memory")
    model.pods("cpu-", 9, cpu=3, memory="1Gi", queue="cpu")
    model.pods("memory-", 9, cpu=1, memory="4Gi", queue="memory")
    model.nodes(cpu=9, memory="18Gi")
    assert shares(model) == {"cpu": 2, "memory": 3}


def test_a_parents_own_pods_count_as_one_more_child(model):
    model.queue("parent", guaranteed={"cpu": 8})
    model.queue("child", parent="parent")
    model.pods("parent-", 8, cpu=1, queue="parent")
    model.pods("child-", 8, cpu=1, queue="child")
    model.nodes()
    assert shares(model) == {"parent": 4, "child": 4}


@pytest.mark.parametrize(("ordering", "split"), [("Fifo", {"a": 8}), ("Fair", {"a": 4, "b": 4})])
def test_fair_shares_a_queue_between_applications(model, ordering, split):
    model.queue("team", ordering=ordering)
    for app in "ab":
        model.pods(f"{app}-", 8, cpu=1, app=app)
    model.nodes()
    assert shares(model) == split


def test_an_idle_guarantee_of_one_resource_gives_no_head_start_in_another(model):
    model.queue("a", guaranteed={GPU: 1})
    model.queue("b", weight=3)
    for queue in "ab":
        model.pods(f"{queue}-", 8, cpu=1, queue=queue)
    model.nodes(gpu=1)
    assert shares(model) == {"a": 2, "b": 6}


def test_a_guarantee_comes_before_weight_and_fair_splits_it_between_applications(model):
    model.queue("heavy", weight=100)
    model.queue("owed", guaranteed={"cpu": 4}, ordering="Fair")
    for app, queue in (("early", "heavy"), ("a", "owed"), ("b", "owed")):
        model.pods(f"{app}-", 4, cpu=1, queue=queue, app=app)
    model.nodes(cpu=6)
    assert shares(model) == {"a": 2, "b": 2, "early": 2}
