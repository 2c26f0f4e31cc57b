"""A wall clock that jumps, either way, neither stops preemption nor makes it evict more."""

import pytest

from muster.engine.model.decisions import Evict
from support.borrowing import borrow, budget, reclaim

HOUR, YEAR = 3600, 365 * 86400
JUMPS = pytest.mark.parametrize("jump", [-YEAR, -HOUR, -5, HOUR, YEAR])


def jump_all_clocks(model, seconds):
    model.now += seconds
    model.settle()


@pytest.fixture
def model(model):
    model.nodes(2, cpu=2)
    borrow(model, "b0", 2, terminationGracePeriodSeconds=20, labels={"app": "web"})
    borrow(model, "b1", 2, terminationGracePeriodSeconds=20, labels={"app": "web"})
    return model


@JUMPS
def test_work_that_comes_after_a_jump_reclaims_in_the_usual_time(model, jump):
    jump_all_clocks(model, jump)
    model.pod("asker", cpu=2)
    model.wait(25)
    assert model.evicted() == []
    model.wait(7)
    assert len(model.evicted()) == 1


@JUMPS
@pytest.mark.parametrize("restart", [False, True])
def test_work_that_waits_through_a_jump_reclaims(model, jump, restart):
    model.pod("asker", cpu=2)
    model.wait(20)
    jump_all_clocks(model, jump)
    if restart:
        model.restart()
    model.wait(32 if restart else 12)
    assert len(model.evicted()) == 1


def test_a_jump_that_is_corrected_leaves_nothing_behind(model):
    jump_all_clocks(model, YEAR)
    jump_all_clocks(model, -YEAR)
    model.pod("asker", cpu=2)
    model.wait(25)
    assert model.evicted() == []
    model.wait(7)
    assert len(model.evicted()) == 1


def test_the_deadline_is_kept_through_a_jump_back(model):
    model.queue("team", preemption={"deadline": "10m"})
    model.add(budget("mine", 0, {"app": "web"}))
    model.pod("asker", cpu=2)
    model.wait(300)
    jump_all_clocks(model, -YEAR)
    model.wait(295)
    assert model.running("asker") == []
    model.wait(7)
    assert model.running("asker") == ["asker"]


def test_refused_victims_are_spared_no_longer_for_a_jump_back(model):
    model.refuse = lambda decision: isinstance(decision, Evict) and "refused"
    reclaim(model, 2)
    model.wait(5)
    model.refuse, model.log = lambda _: None, []
    jump_all_clocks(model, -HOUR)
    model.wait(62)
    assert len(model.evicted()) == 1


@JUMPS
def test_the_operators_clock_may_jump_alone(model, jump):
    step = model.engine.step
    model.engine.step = lambda now, *rest: step(now + jump, *rest)
    model.settle()
    model.pod("asker", cpu=2)
    for _ in range(45):
        model.now += 1
        model.settle()
        if model.evicted() and jump > 0:  # it takes the asker to be old already
            break
    for _ in range(15):
        model.now += 1
        model.settle()
    assert len(model.evicted()) == 1
    model.delete("Pod", *model.evicted())
    assert model.running("asker") == ["asker"]
