"""How the budget for statuses and Events is spent."""

from collections import Counter
from types import SimpleNamespace

import pytest

from model.cluster import Model
from muster.controller.reports import Reports
from muster.engine.model.decisions import Notice, Ref


class Rig:
    def __init__(self, per_second):
        self.sent = []
        writes = SimpleNamespace(submit=self.sent.append, counts=Counter(), admission_writes=0)
        self.reports = Reports(Model().engine, None, writes, 1.0, per_second)

    def tell(self, count):
        subject = Ref("PodGroup", "team", "g", "u1")
        self.reports.events.extend([Notice(subject, "Admitted", "")] * count)

    def batches(self, ticks):
        """How many writes each tick, a tenth of a second, sends."""
        sizes = []
        for _ in range(ticks):
            self.sent.clear()
            self.reports.tick()
            sizes.append(len(self.sent))
        return sizes


def test_within_the_budget_a_report_goes_at_the_next_tick():
    rig = Rig(20)
    for _ in range(50):
        rig.tell(1)
        assert rig.batches(1) == [1]


def test_beyond_the_budget_reports_go_in_batches_of_half_a_second():
    rig = Rig(20)
    rig.tell(1000)
    assert rig.batches(11) == [60, 0, 0, 0, 0, 10, 0, 0, 0, 0, 10]


@pytest.mark.parametrize("per_second", [1, 3, 20, 50])
def test_batches_use_the_whole_budget_and_no_more(per_second):
    rig = Rig(per_second)
    rig.tell(1000)
    burst, *later = rig.batches(101)
    assert burst == 3 * per_second
    assert 9 * per_second <= sum(later) <= 10 * per_second
