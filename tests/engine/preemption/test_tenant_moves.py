"""What the histories with a hostile tenant have found against guarantees."""

import pytest

from model.pods import key_of
from model.workloads import DaemonSet, run, run_for
from muster.api.duration import format_time
from support.manifests import reservation

DAY = 86400


@pytest.fixture
def model(model):
    model.nodes(cpu=4)
    model.queue("team", preemption={"delay": "5s", "deadline": "40s"})
    model.preempting = True
    return model


@pytest.mark.parametrize(("cpu", "admitted"), [(3, 1), (4, 0)])
def test_a_daemon_set_does_not_displace_guaranteed_work(model, cpu, admitted):
    model.pod("owned", cpu=cpu)
    run(model, DaemonSet(model, "agent", queue="borrower", cpu=1, priority=1000))
    assert (model.running("owned"), model.used("borrower")) == (["owned"], admitted)


@pytest.mark.parametrize("priority", [0, 1000])
def test_a_daemon_set_does_not_take_back_what_the_deadline_freed(model, priority):
    agent = DaemonSet(model, "agent", queue="borrower", cpu=1, priority=priority)
    run(model, agent)
    model.pod("asker", cpu=4)
    run_for(model, 42, agent)
    assert model.running() == ["asker"]


def test_a_daemon_sets_vacancy_is_no_shield_from_the_deadline(model):
    run(model, DaemonSet(model, "agent", queue="borrower", cpu=1))
    model.pod("asker", cpu=4)
    model.wait(39)
    model.delete("Pod", *model.running())
    model.wait(3)
    assert model.running() == ["asker"]


def test_a_placeholder_that_is_deleted_slowly_goes_at_once(model):
    model.add(reservation("r", cpu=4, queue="borrower"))
    model.terminate(key_of(model.placeholders()[0]), DAY)
    model.pod("asker", cpu=4)
    model.wait(7)
    assert model.running() == ["asker"]


def test_the_first_booking_keeps_nothing_from_guaranteed_work_that_waits_already(model):
    model.queue("borrower", overtakeFor="0s")
    model.pod("first", cpu=1)
    model.pod("large", cpu=4, queue="borrower")
    askers = model.pods("asker", 3, cpu=1)
    start = format_time(model.now + DAY)
    model.add(reservation("r", 2, cpu=1, queue="borrower", startTime=start))
    model.wait(7)
    assert model.running("asker") == askers
