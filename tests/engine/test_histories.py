"""Seeded random histories. `MUSTER_HISTORIES=1000:5000` runs another range of seeds."""

import os

import pytest

from model import promises
from model.ending import drain
from model.events.arrivals import OTHER_GATE
from model.histories import play
from model.history import History

SEEDS = range(*map(int, os.environ.get("MUSTER_HISTORIES", "0:70").split(":")))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_history_keeps_the_promises(seed):
    history = History(seed)
    play(history)
    assert history.model.log, "nothing was ever decided"


@pytest.fixture
def history():
    history = History(0)
    history.model.nodes(cpu=4)
    return history


def test_work_that_starves_under_scale_up_is_noticed(history):
    history.set_queue("a", whenFull="ScaleUp")
    history.model.pod("stuck", queue="a", cpu=1, schedulingGates=[OTHER_GATE])
    history.model.describe = lambda key: ("WaitingForTurn", "as a faulty engine would say")
    with pytest.raises(AssertionError, match="stuck waits for ever"):
        drain(history)


def test_the_ending_gives_scale_up_work_its_nodes(history):
    history.set_queue("a", whenFull="ScaleUp")
    members = history.model.gang("large", 2, {"queue": "a"}, cpu=20)
    drain(history)
    assert [history.model.get(name)["status"]["phase"] for name in members] == ["Succeeded"] * 2


def test_usage_past_a_max_is_noticed(history):
    history.set_queue("a", max={"cpu": 2})
    marks = {"muster.dev/admitted-queue": "a"}
    history.model.pod("large", gated=False, annotations=marks, cpu=3)
    with pytest.raises(AssertionError, match="past its max of cpu"):
        promises.no_max_is_exceeded(history)
