"""From the first eviction until the asker has the room."""

import pytest

from muster.engine.model.decisions import Evict
from support.borrowing import borrow, reclaim


@pytest.mark.parametrize("restart", [False, True])
def test_the_freed_room_goes_to_the_asker_and_not_to_the_victims_replacement(model, restart):
    model.nodes(cpu=2)
    model.queue("borrower", overtakeFor="0s")
    for name in ("v0", "v1"):
        borrow(model, name, terminationGracePeriodSeconds=60)
    borrow(model, "a-replacement")
    reclaim(model, 2)
    for name in ("v0", "v1"):
        model.delete("Pod", name)
        if restart:
            model.restart()
        model.wait(5)
    assert (model.evicted(), model.running()) == (["v0", "v1"], ["asker"])


def test_a_refusal_midway_stops_further_evictions(model):
    model.nodes(cpu=3)
    for index in range(3):
        borrow(model, f"v{index}")
    answers = iter([None, "the budget is used up"])
    model.refuse = lambda decision: isinstance(decision, Evict) and next(answers, None)
    reclaim(model, 3)
    assert len(model.running("v")) == 2
    assert "the budget is used up" in model.notices("PreemptionStopped")[0]


def test_a_victim_with_a_dead_kubelet_is_given_up_on_and_its_room_stays_taken(model):
    model.nodes(2, cpu=1)
    borrow(model, "second")
    borrow(model, "stuck", terminationGracePeriodSeconds=10)
    reclaim(model)
    model.wait(30)
    assert model.evicted() == ["stuck"]
    model.wait(12)
    assert (model.evicted(), model.running()) == (["second", "stuck"], ["asker", "stuck"])


def test_a_lone_drivers_new_executor_does_not_take_the_freed_room(model):
    model.nodes(cpu=4)
    for app in "ab":
        borrow(model, f"{app}-driver", app=app, priority=1)
        borrow(model, f"{app}-executor", app=app, terminationGracePeriodSeconds=30)
    reclaim(model, 2)
    for app in "ab":
        model.delete("Pod", f"{app}-executor")
        borrow(model, f"{app}-again", app=app)
    assert model.running() == ["a-driver", "asker", "b-driver"]


def test_a_gangs_eviction_is_finished_after_a_restart(model):
    model.nodes(cpu=4)
    model.gang("g", 4, {"queue": "borrower"}, cpu=1)
    model.pod("asker", cpu=1)
    model.now += 31
    while len(model.running("g")) == 4:
        model.deliver()
        model.write(1)
    model.restart()
    assert model.running() == ["asker"]
