"""Later work goes first if that does not delay the ask for which room is kept."""

import random

import pytest

from model.cluster import Model
from muster.api.duration import parse_time
from muster.engine.waiting import timed_asks
from muster.engine.waiting.gatherings import Gatherings
from support.manifests import lasting


def test_later_work_starts_if_it_ends_in_time_or_uses_only_what_is_not_needed(gathering):
    model = gathering
    model.pods("endless", 2, cpu=1)
    model.pod("long", cpu=1, **lasting(101))
    model.pod("short", cpu=1, activeDeadlineSeconds=100)
    assert model.running() == ["endless0", "first0", "first1", "short"]


def test_backfilled_work_that_overruns_is_evicted_when_it_is_in_the_way_and_only_then(gathering):
    model = gathering
    model.pod("extra", cpu=1)
    model.pod("liar", cpu=1, **lasting(10))
    model.wait(100)
    assert model.evicted() == []
    model.restart()
    model.finish("first0", "first1")
    model.wait(2)
    assert (model.evicted(), len(model.running("g"))) == (["liar"], 3)


def test_work_that_was_not_backfilled_may_overrun(gathering):
    model = gathering
    model.wait(200)
    model.pod("short", cpu=1, **lasting(1))
    assert (model.evicted(), model.gated("short")) == ([], ["short"])
    assert "its start is unknown" in model.status("g").message


@pytest.mark.parametrize("seed", range(20))
def test_with_true_durations_the_protected_ask_starts_by_its_first_estimate(seed):
    rng = random.Random(seed)
    model = Model({"overtakeFor": "0s"} | ({"max": {"cpu": 8}} if seed % 4 == 0 else {}))
    model.nodes(6 if seed % 4 == 0 else 3, cpu=4)
    durations, ends, promised, started = {}, {}, {}, {}
    for tick in range(150):
        model.finish(*(pod for pod, end in ends.items() if end == tick))
        if tick < 40:
            seconds, name = rng.randint(1, 12), f"j{tick}-"
            pods = model.gang(
                name, rng.randint(1, 3), cpu=rng.choice([1, 1, 2]), **lasting(seconds)
            )
            durations |= dict.fromkeys(pods, seconds)
        for pod in model.running():
            ends.setdefault(pod, tick + durations[pod])
            started.setdefault(pod[:-1], model.now)
        for ask in model.engine.parts[Gatherings].by_ask:
            estimate = model.status(ask.subject.ref.name).estimated_start
            promised.setdefault(ask.subject.ref.name, parse_time(estimate))
        model.wait(1)
    assert promised
    assert {name: started[name] for name in promised if started[name] > promised[name]} == {}
    assert list(started) != sorted(started, key=lambda name: int(name[1:-1])), (
        "nothing was backfilled"
    )


def test_queues_take_turns_at_backfilling(model):
    model.nodes(8, cpu=1)
    model.queue("team", overtakeFor="0s")
    for name in "ab":
        model.queue(name)
    model.pods("first", 4, cpu=1, **lasting(100))
    model.gang("g", 8, cpu=1)
    model.add(
        *(model.gated_pod(f"{q}{n}", cpu=1, queue=q, **lasting(50)) for q in "ab" for n in range(4))
    )
    assert (model.running("a"), model.running("b")) == (["a0", "a1"], ["b0", "b1"])


@pytest.mark.parametrize("seed", range(12))
def test_in_a_tree_of_limits_nothing_waits_that_would_end_in_time(seed):
    """The audit after each step tries every waiting ask afresh."""
    rng = random.Random(seed)
    model = Model({"overtakeFor": "0s"})
    model.nodes(rng.choice([3, 6]), cpu=4)
    leaves = []
    for parent in "ab":
        model.queue(parent, max={"cpu": rng.randint(6, 10)})
        leaves += [parent, f"{parent}1", f"{parent}2"]
        for leaf in leaves[-2:]:
            model.queue(leaf, parent=parent, max={"cpu": rng.randint(4, 6)})
    durations, ends = {}, {}
    for tick in range(50):
        model.finish(*(pod for pod, end in ends.items() if end == tick))
        for name in (f"j{tick}a", f"j{tick}b"):
            seconds = rng.randint(1, 15)
            model.pod(name, cpu=rng.randint(1, 4), queue=rng.choice(leaves), **lasting(seconds))
            durations[name] = rng.randint(1, seconds)
        for pod in model.running():
            ends.setdefault(pod, tick + durations[pod])
        model.wait(1)
    assert any(pod.backfilled for pod in model.engine.pods.values())


def test_work_that_fits_only_while_its_neighbour_runs_is_protected_for_that_time(model):
    model.queue("team", overtakeFor="0s")
    for pool in "ab":
        model.nodes(cpu=10, labels={"pool": pool})
    a, b = ({"nodeSelector": {"pool": pool}} for pool in "ab")
    model.pod("db", cpu=1, labels={"app": "db"}, **a, **lasting(50))
    model.pod("endless-db", cpu=1, labels={"app": "db"}, **b)
    model.pod("big", cpu=7, **b, **lasting(1000))
    for seconds in (10, 20, 30, 40, 70, 80, 90, 100, 110):
        model.pod(f"p{seconds}", cpu=1, **a, **lasting(seconds))
    term = {
        "labelSelector": {"matchLabels": {"app": "db"}},
        "topologyKey": "kubernetes.io/hostname",
    }
    beside = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    model.pod("worker", cpu=4, affinity=beside)
    model.pods("later", 2, cpu=1, **a, **lasting(500))
    for seconds in (10, 20, 30, 40):
        model.wait(10)
        model.finish(f"p{seconds}")
    assert (model.running("worker"), model.running("later")) == (["worker"], [])


def test_of_too_many_shapes_the_shortest_are_considered(gathering, monkeypatch):
    monkeypatch.setattr(timed_asks, "_MOST_PROFILES", 2)
    gathering.pod("extra", cpu=1)
    for size in range(1, 4):
        gathering.pod(f"long{size}", cpu=1, memory=f"{size}Mi", **lasting(5000))
    gathering.pod("short", cpu=1, **lasting(10))
    assert gathering.running("short") == ["short"]


def test_durations_count_in_a_cluster_that_has_no_node_yet(model):
    model.queue("team", overtakeFor="0s", max={"cpu": 1}, whenFull="ScaleUp")
    model.pods("p", 2, cpu=1, **lasting(100))
    assert model.why("p1").reason == "WaitingForQuota"
