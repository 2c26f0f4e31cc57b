import random

import pytest

from model.cluster import Model
from muster.api.duration import format_time, parse_time
from muster.engine import timed_asks
from support.manifests import reservation

FIRM = {"muster.dev/preemptible": "false"}


def lasting(seconds, **more):
    return {"annotations": {"muster.dev/duration": f"{seconds}s", **more}}


def estimate(model, name):
    return model.engine.estimate(model.engine.world.pods[f"team/{name}"].ask)


@pytest.fixture(params=["nodes", "quota"])
def gathering(request, model):
    """Of 4 CPUs, 2 are taken for 100 s, and a gang that needs 3 may no longer be overtaken."""
    model.nodes(4 if request.param == "nodes" else 8, cpu=1)
    model.queue("team", overtakeFor="0s", max={"cpu": 4} if request.param == "quota" else {})
    model.pods("first", 2, cpu=1, **lasting(100))
    model.gang("g", 3, cpu=1, **lasting(50))
    return model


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


def test_the_first_in_a_queue_show_their_position_and_start(gathering):
    model = gathering
    model.pod("next", cpu=1, **lasting(500))
    model.gang("h", 3, cpu=1)
    model.gang("i", 4, cpu=1)
    g, h, i = map(model.status, "ghi")
    assert (g.position, g.estimated_start) == (1, format_time(model.now + 100))
    assert (h.position, h.estimated_start) == (2, format_time(model.now + 150))
    assert (i.position, i.estimated_start) == (3, None)
    assert "declares no duration" in i.message


def test_only_the_first_lone_pods_get_an_estimate(model):
    model.nodes(cpu=1)
    model.pods("p", 13, cpu=1, **lasting(10))
    described = [model.engine.describe(model.engine.world.pods[f"team/p{n}"]) for n in (10, 11)]
    assert (
        f"number 10 in queue team; its start is estimated for {format_time(model.now + 100)}"
        in described[0].message
    )
    assert "number" not in described[1].message


def test_a_pod_that_turns_overdue_moves_to_the_front_of_a_shortest_first_queue(model):
    model.nodes(cpu=1)
    model.queue("team", ordering="ShortestFirst", overtakeFor="60s")
    model.pod("running", cpu=1, **lasting(1000))
    model.pod("long", cpu=1, **lasting(500))
    model.wait(30)
    model.pod("short", cpu=1, **lasting(10))
    assert [estimate(model, name).position for name in ("long", "short")] == [2, 1]
    model.wait(31)
    assert [estimate(model, name).position for name in ("long", "short")] == [1, 2]


def test_estimates_are_not_worked_out_again_when_turning_overdue_moves_nothing(model):
    model.nodes(cpu=1)
    model.queue("team", overtakeFor="60s")
    model.pods("p", 2, cpu=1, **lasting(1000))
    model.wait(30)
    model.pod("last", cpu=1, **lasting(1000))
    model.wait(31)
    before = estimate(model, "last")
    model.wait(30)
    assert model.engine.world.pods["team/last"].ask.overdue
    assert estimate(model, "last") is before


def test_shortest_first_is_bounded_by_overtake_for(model):
    model.nodes(cpu=1)
    model.queue("team", ordering="ShortestFirst", overtakeFor="1m")
    model.pod("first", cpu=1)
    for name, seconds in (("long", 900), ("medium", 50), ("short", 5)):
        model.pod(name, cpu=1, **lasting(seconds))
    model.finish("first")
    assert model.running() == ["short"]
    model.wait(61)
    model.pod("shorter", cpu=1, **lasting(1))
    model.finish("short")
    assert model.running() == ["long"]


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
        for ask in model.engine.waitlist.gatherings.by_ask:
            estimate = model.status(ask.owner.ref.name).estimated_start
            promised.setdefault(ask.owner.ref.name, parse_time(estimate))
        model.wait(1)
    assert promised
    assert {name: started[name] for name in promised if started[name] > promised[name]} == {}
    assert list(started) != sorted(started, key=lambda name: int(name[1:-1])), (
        "nothing was backfilled"
    )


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


def test_thousands_of_shapes_are_all_admitted_as_room_comes(model):
    model.scheduling = False
    model.add(*(model.gated_pod(f"p{n}", cpu=1, memory=f"{n + 1}Ki") for n in range(1500)))
    model.nodes(cpu=100)
    model.wait(6)
    assert len(model.gated()) == 1400
    model.nodes(14, cpu=100)
    model.wait(6)
    assert model.gated() == []


def test_a_booking_takes_its_room_back_on_a_cluster_where_nothing_else_happens(model):
    model.nodes(cpu=1)
    book(model, "r", 1, 3600)
    model.pod("borrower", cpu=1)
    model.wait(3600)
    assert model.status("r", "Reservation").phase == "Available"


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
    assert any(pod.backfilled for pod in model.engine.world.pods.values())


@pytest.mark.parametrize("seed", range(10))
def test_an_estimate_is_the_first_end_after_which_the_gang_fits(seed):
    rng = random.Random(seed)
    model = Model()
    model.nodes(12, cpu=4)
    seconds = {f"p{n}": rng.randint(1, 40) for n in range(48)}
    model.add(*(model.gated_pod(name, cpu=1, **lasting(end)) for name, end in seconds.items()))
    size, cpu = rng.randint(1, 12), rng.randint(2, 4)
    model.gang("g", size, cpu=cpu)

    def places(moment):
        ended = [model.get(n)["spec"]["nodeName"] for n, end in seconds.items() if end <= moment]
        return sum(ended.count(node) // cpu for node in set(ended))

    first = next(moment for moment in range(41) if places(moment) >= size)
    assert model.status("g").estimated_start == format_time(model.now + first)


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
    monkeypatch.setattr(timed_asks, "_MOST_KINDS", 2)
    gathering.pod("extra", cpu=1)
    for size in range(1, 4):
        gathering.pod(f"long{size}", cpu=1, memory=f"{size}Mi", **lasting(5000))
    gathering.pod("short", cpu=1, **lasting(10))
    assert gathering.running("short") == ["short"]


def test_durations_count_in_a_cluster_that_has_no_node_yet(model):
    model.queue("team", overtakeFor="0s", max={"cpu": 1}, whenFull="ScaleUp")
    model.pods("p", 2, cpu=1, **lasting(100))
    assert model.why("p1").reason == "WaitingForQuota"
