"""Long work is broken off, and admission goes on meanwhile. Slices here count, and do not time."""

import pytest

from model.histories import play
from model.history import History
from model.slices import slices_of
from muster.api.duration import format_time
from muster.engine.groups.reservation_life import ReservationLife
from muster.engine.model import decisions as d
from support.manifests import lasting, pod_group, reservation

MANY, SLICE = 40, 4


@pytest.fixture
def sliced(model):
    model.namespace("other")
    model.nodes(4, cpu=MANY)
    model.eager, model.new_slice = False, slices_of(SLICE)
    return model


@pytest.fixture
def reviewed(monkeypatch):
    """The name of each Reservation that is looked at."""
    names, reconcile = [], ReservationLife.reconcile

    def counted(life, group):
        names.append(group.ref.name)
        reconcile(life, group)

    monkeypatch.setattr(ReservationLife, "reconcile", counted)
    return names


def book(model, count=MANY, prefix="r", **spec):
    start = format_time(model.now + 3600)
    model.add(*(reservation(f"{prefix}{i}", cpu=1, startTime=start, **spec) for i in range(count)))


def lifted(model):
    return [decision.pod.name for decision in model.log if isinstance(decision, d.Lift)]


def node_joins(model):
    model.nodes(cpu=1)


def time_passes(model):
    model.now += 3600


@pytest.mark.parametrize("news", [None, node_joins, time_passes])
def test_a_pod_is_admitted_in_the_first_slice_of_many_bookings(sliced, reviewed, news):
    book(sliced)
    if news:
        sliced.settle()
        reviewed.clear()
        news(sliced)
    sliced.pod("lone", namespace="other", cpu=1)
    sliced.deliver()
    assert len(set(reviewed)) == SLICE
    sliced.write()
    sliced.deliver()
    assert lifted(sliced) == ["lone"]
    assert sliced.engine.is_unfinished
    sliced.settle()
    assert len(set(reviewed)) == MANY


def test_namespaces_take_turns_to_have_their_groups_looked_at(sliced, reviewed):
    book(sliced)
    book(sliced, 1, "late", namespace="other")
    sliced.deliver()
    assert reviewed[:2] == ["r0", "late0"]


def test_a_gang_does_not_wait_for_the_groups_before_it(sliced):
    sliced.add(*(pod_group(f"empty{index}", 2) for index in range(MANY)))
    sliced.gang("g", 2, cpu=1)
    for _ in range(3):  # to record, to nominate, to lift
        sliced.deliver()
        sliced.write()
    assert lifted(sliced) == ["g0", "g1"]
    assert sliced.engine.is_unfinished


def test_a_pod_that_comes_during_a_long_admission_has_its_turn_in_it(sliced):
    sliced.pods("flood", MANY, cpu=1)
    sliced.deliver()
    assert len(lifted(sliced)) == SLICE
    sliced.pod("lone", namespace="other", cpu=1)
    sliced.deliver()
    assert lifted(sliced)[SLICE] == "lone"
    sliced.settle()
    assert [name for name in lifted(sliced) if name != "lone"] == [f"flood{i}" for i in range(MANY)]


def test_a_pod_that_comes_during_a_long_backfill_goes_before_the_rest(gathering):
    model = gathering
    model.eager, model.new_slice = False, slices_of(SLICE)
    model.log.clear()
    model.pods("short", MANY, cpu="10m", **lasting(10))
    model.deliver()
    model.write()
    model.namespace("other")
    model.pod("lone", namespace="other", memory="1Mi")
    model.settle()
    assert 0 < lifted(model).index("lone") <= SLICE
    assert len(model.running("short")) == MANY


def test_an_admission_that_never_ends_does_not_keep_a_guarantee_waiting(model):
    model.nodes(cpu=4)
    model.nodes(cpu=0, memory="100Gi")
    model.queue("owner", guaranteed={"cpu": 4}, preemption={"delay": "1s"})
    model.pod("borrower", cpu=4, owned=True)
    model.pod("entitled", queue="owner", cpu=4)
    model.eager, model.new_slice = False, slices_of(1)
    model.pods("flood", MANY, memory="1Mi")
    for _ in range(5):
        model.deliver()
        model.write()
        model.now += 1
    assert model.engine.is_unfinished
    assert model.evicted() == ["borrower"]


@pytest.mark.parametrize("seed", range(12))
def test_a_random_history_keeps_the_promises_in_the_shortest_slices(seed):
    history = History(seed)
    history.model.new_slice = slices_of(1 + seed % 3)
    play(history)
