"""Room gathers where it can be had, and not for ever."""

import pytest

from support.borrowing import budget
from support.manifests import GPU, lasting, reservation

HOUR = 3600
WEB = {"app": "web"}


def test_room_gathers_on_the_nodes_that_an_earlier_ask_cannot_use(model):
    first, *_ = model.nodes(4, cpu=2)
    model.queue("team", overtakeFor="2s")
    pinned = {"nodeSelector": {"kubernetes.io/hostname": first}}
    model.pod("for-ever", cpu=2, **pinned)
    model.pod("pinned", cpu=2, **pinned)
    model.pods("small", 6, cpu=1)
    model.wait(3)
    model.gang("g", 3, cpu=2)
    model.wait(3)
    for number in range(6):
        model.pod(f"later{number}", cpu=1)
        model.finish(f"small{number}")
    assert model.running() == ["for-ever", "g0", "g1", "g2"]


@pytest.mark.parametrize("limit", [{}, {"cpu": 64}])
@pytest.mark.parametrize("mode", ["AllOrNothing", "Trickle"])
@pytest.mark.parametrize("declared", [{}, lasting(10 * 365 * 24 * HOUR)])
def test_room_does_not_gather_for_ever_behind_a_pod_that_never_ends(model, mode, limit, declared):
    model.nodes(16 if limit else 8, cpu=8)
    model.queue("team", max=limit)
    model.pod("for-ever", cpu=1, **declared)
    model.add(reservation("r", 8, cpu=8, mode=mode))
    model.wait(600)
    small = model.pods("small", 5, cpu=8)
    assert model.gated() == small
    model.wait(7 * HOUR)
    assert (model.gated(), model.placeholders()) == ([], [])
    model.finish("for-ever")
    model.pod("later", cpu=1)
    model.finish(*small)
    model.finish("later")
    assert model.status("r", "Reservation").phase == "Available"


@pytest.mark.parametrize("limit", [{}, {GPU: 64}])
def test_pods_that_end_beside_the_gathered_room_do_not_keep_it_gathering(model, limit):
    model.nodes(16 if limit else 8, cpu=16, gpu=8)
    model.queue("team", max=limit)
    model.pod("for-ever", cpu=1, gpu=1)
    model.add(reservation("r", 8, cpu=1, gpu=8))
    model.wait(600)
    small = model.pods("small", 5, cpu=1, gpu=8)
    assert model.gated() == small
    for hour in range(7):
        model.pod(f"brief{hour}", cpu=1)
        model.wait(HOUR)
        model.finish(f"brief{hour}")
    assert model.gated() == []


def test_work_behind_long_jobs_still_starts(model):
    model.nodes(4, cpu=1)
    model.pod("job0", cpu=1)
    model.gang("g", 4, cpu=1)
    started = {}
    for hour in range(1, 400):
        model.pod(f"job{hour}", cpu=1)
        for name in model.running("job"):
            if started.setdefault(name, hour) + 30 <= hour:
                model.finish(name)
        model.wait(HOUR)
        if model.running("g"):
            break
    assert len(model.running("g")) == 4


def test_room_goes_on_gathering_while_pods_in_its_way_end(model):
    model.nodes(6, cpu=1)
    jobs = model.pods("job", 6, cpu=1)
    model.gang("g", 6, cpu=1)
    model.wait(600)
    model.pod("small", cpu=1)
    for name in jobs:
        model.wait(2.5 * HOUR)
        model.finish(name)
    assert model.gated() == ["small"]


def blocked_for_100_seconds(model):
    model.nodes(cpu=2)
    model.queue("team", overtakeFor="0s")
    model.pod("running", cpu=1, **lasting(100))
    model.pod("large", cpu=2)


@pytest.mark.parametrize("resists", [{"labels": WEB}, {"terminationGracePeriodSeconds": 86400}])
def test_a_pod_that_could_not_be_evicted_is_not_backfilled(model, resists):
    model.add(budget("mine", 0, WEB))
    blocked_for_100_seconds(model)
    model.pod("liar", cpu=1, **lasting(5), **resists)
    model.wait(100)
    model.finish("running")
    assert model.running() == ["large"]


@pytest.mark.parametrize(
    "resist",
    [lambda model: model.add(budget("mine", 0, WEB)), lambda model: model.terminate("liar", 86400)],
)
def test_nothing_that_a_backfilled_pod_gains_later_keeps_it_past_its_word(model, resist):
    blocked_for_100_seconds(model)
    model.pod("liar", cpu=1, labels=WEB, **lasting(5))
    assert model.running() == ["liar", "running"]
    resist(model)
    model.wait(100)
    model.finish("running")
    model.wait(3)
    assert model.running() == ["large"]


@pytest.mark.parametrize("small_in", ["a", "b", "top"])
def test_a_trickle_does_not_stand_back_for_work_that_waits_for_its_places(model, small_in):
    model.nodes(4)
    model.queue("top", max={"cpu": 6}, overtakeFor="0s")
    for name in "abc":
        model.queue(name, parent="top", overtakeFor="0s")
    model.pod("first", queue="c", cpu=2)
    model.add(reservation("r", 3, cpu=2, queue="c", mode="Trickle"))
    model.pod("big", queue="a", cpu=4)
    model.pod("small", queue=small_in, cpu=1)
    model.finish("first")
    assert model.status("r", "Reservation").phase == "Available"
