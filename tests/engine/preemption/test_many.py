"""Many askers and many candidates. The limits are shrunk, so that small clusters reach them."""

import pytest

from muster.api.duration import format_time
from muster.engine.model.decisions import Evict
from muster.engine.preemption import batches, clearing, eviction_plan, rounds, victims
from muster.engine.preemption.selection import Selection
from support.borrowing import budget
from support.manifests import GPU, reservation

WEB = {"app": "web"}
NODES = 24


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(victims, "FEW", 0)
    monkeypatch.setattr(rounds, "WORK_PER_SLICE", 20)
    for name in ("_PROMISING_NODES", "_PROMISING_AFTER_MANY", "_LATER_NODES", "_SAMPLED_NODES"):
        monkeypatch.setattr(batches, name, 1)


@pytest.fixture
def model(model):
    model.queue("team", guaranteed={"cpu": 1000, GPU: 8})
    model.queue("third")
    return model


@pytest.fixture
def tries(monkeypatch):
    """Each unit that a search tries."""
    tried, with_unit = [], Selection.with_unit

    def counted(selection, unit, lacked):
        tried.append(unit)
        return with_unit(selection, unit, lacked)

    monkeypatch.setattr(Selection, "with_unit", counted)
    return tried


def fill(model, prefix="b", nodes=NODES, **template):
    model.nodes(nodes, cpu=2)
    model.pods(prefix, 2 * nodes, cpu=1, queue="borrower", **template)
    model.wait(1)


def test_many_askers_each_get_one_victim_over_several_steps(model):
    fill(model, terminationGracePeriodSeconds=60)
    counts = []
    model.on_step = lambda made: counts.append(sum(isinstance(one, Evict) for one in made))
    askers = model.pods("a", 30, cpu=1)
    model.wait(35)
    assert len(model.evicted()) == 30 > 2 * max(counts)
    for name in reversed(model.evicted()):
        model.delete("Pod", name)
    model.wait(5)
    assert (model.running("a"), len(model.evicted())) == (sorted(askers), 30)


def test_many_askers_under_one_max_evict_no_more_than_they_need(model, monkeypatch):
    monkeypatch.setattr(clearing, "_MOST_AWAITED", 1)
    model.queue("parent", max={"cpu": 20})
    model.queue("team", parent="parent", guaranteed={"cpu": 12})
    model.queue("borrower", parent="parent")
    model.nodes(5, cpu=20)
    model.pods("b", 20, cpu=1, queue="borrower", terminationGracePeriodSeconds=60)
    model.pods("elsewhere", 30, cpu=1, queue="third")
    model.pods("a", 14, cpu=1)
    model.wait(35)
    for name in model.evicted():
        model.delete("Pod", name)
        model.wait(2)
    assert (len(model.running("a")), len(model.running("b")), len(model.evicted())) == (12, 8, 12)


def test_a_pod_is_admitted_between_two_slices(model):
    fill(model)
    model.nodes(cpu="500m")
    model.pods("a", 30, cpu=1)
    while not model.evicted():
        model.wait(model.engine.next_alarm - model.now)
    model.pod("bystander", cpu="500m", queue="third")
    assert model.running("bystander")
    assert len(model.evicted()) < 30


def test_a_restart_between_two_slices_evicts_nobody_twice(model):
    fill(model, terminationGracePeriodSeconds=60)
    model.pods("a", 30, cpu=1)
    while len(model.evicted()) < 10:
        model.wait(model.engine.next_alarm - model.now)
    model.restart()
    model.wait(5)
    assert len(model.evicted()) == 30


def test_a_policy_that_changes_between_two_slices_holds_at_once(model):
    fill(model)
    model.pods("a", 30, cpu=1)
    while not (evicted := model.evicted()):
        model.wait(model.engine.next_alarm - model.now)
    model.queue("team", preemption={"policy": "Never"})
    model.wait(60)
    assert model.evicted() == evicted


def shielded_by_an_application(model, nodes=NODES):
    """Cheap, and no bound tells that the asker's own application is never evicted."""
    fill(model, "own", nodes, app="same", labels={"stateAware": "false"})


@pytest.mark.parametrize("size", [1, 2])
def test_the_only_lawful_victims_are_found_behind_all_the_cheaper_ones(model, size):
    fill(model, "dear", size)
    shielded_by_an_application(model)
    template = {"cpu": 2, "app": "same"}
    askers = model.gang("a", size, **template) if size > 1 else model.pods("a", 1, **template)
    model.wait(35)
    assert model.running("a") == askers
    assert model.evicted() == [f"dear{index}" for index in range(2 * size)]


def test_a_queue_that_searches_in_vain_does_not_keep_another_waiting(model):
    fill(model, "dear", 1, priority=5)
    shielded_by_an_application(model)
    model.queue("vain", guaranteed={"cpu": 1000})
    model.eager = model.auditing = False
    for index in range(40):
        model.pod(f"v{index}", cpu=f"{1001 + index}m", queue="vain", app="same")
    model.wait(1)
    model.pod("asker", cpu=1, priority=5)
    model.wait(33)
    assert model.running("asker") == ["asker"]


def test_askers_that_no_eviction_helps_do_not_search_every_node_and_are_told_why(model, tries):
    model.add(budget("one", 1, WEB))
    fill(model, labels=WEB)
    model.eager = False
    for index in range(10):
        model.pod(f"a{index}", cpu=f"{1001 + index}m")
    model.settle()
    model.wait(35)
    assert not model.evicted()
    assert 0 < len(tries) < 10 * NODES
    assert all("PodDisruptionBudget team/one" in model.why(f"a{i}").message for i in range(10))
    tries.clear()
    model.wait(20)
    assert not tries


def test_the_deadline_overrules_the_bound_that_a_budget_sets(model):
    model.queue("team", preemption={"deadline": "1m"})
    model.add(budget("none", 0, WEB))
    fill(model, "dear", 1, labels=WEB, priority=9)
    shielded_by_an_application(model)
    model.pod("asker", cpu=2, app="same")
    model.wait(65)
    assert model.evicted() == ["dear0", "dear1"]


def test_the_deadline_cuts_short_a_borrower_that_is_stopping_slowly(model):
    model.queue("team", preemption={"deadline": "1m"})
    fill(model, nodes=1, terminationGracePeriodSeconds=86400)
    model.pod("asker", cpu=2)
    model.wait(65)
    assert model.running() == ["asker"]


def test_many_bookings_take_back_the_room_that_they_lent(model):
    model.nodes(NODES, cpu=2)
    start = format_time(model.now + 600)
    model.add(*(reservation(f"r{i}", cpu=1, startTime=start) for i in range(10)))
    model.wait(1)
    model.pods("b", 2 * NODES, cpu=1, queue="borrower")
    assert len(model.running("b")) == 2 * NODES
    model.wait(605)
    assert (len(model.placeholders()), len(model.evicted())) == (10, 10)


def test_ten_times_the_members_take_about_ten_times_the_tries(model, tries, monkeypatch):
    monkeypatch.setattr(eviction_plan, "_TRIED_WITHOUT", 1)
    fill(model, nodes=60)
    counts = []
    for name, size in (("few", 5), ("many", 50)):
        tries.clear()
        model.gang(name, size, cpu=1)
        model.wait(35)
        assert len(model.running(name)) == size
        counts.append(len(tries))
    assert counts[1] <= 15 * counts[0]
