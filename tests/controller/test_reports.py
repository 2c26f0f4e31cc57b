"""How the budget for statuses and Events is spent."""

from collections import Counter
from types import SimpleNamespace

import pytest

from model.cluster import Model
from model.slices import slices_of
from muster.api import crds
from muster.controller.reports import Reports
from muster.engine.model.decisions import Notice, Ref
from support.manifests import pod_group


class Rig:
    def __init__(self, per_second):
        self.sent, self.model = [], Model()
        writes = SimpleNamespace(submit=self.sent.append, counts=Counter(), admission_writes=0)
        self.reports = Reports(self.model.engine, None, writes, 1.0, per_second)

    def tell(self, count):
        subject = Ref("PodGroup", "team", "g", "u1")
        self.reports.events.extend([Notice(subject, "Admitted", "")] * count)

    def add_groups(self, namespace, count):
        """Each with an outdated status."""
        self.model.namespace(namespace)
        self.model.add(*(pod_group(f"g{index}", 2, namespace=namespace) for index in range(count)))
        for group in self.model.engine.groups:
            self.reports.statuses.stored[group.ref] = crds.PodGroupStatus()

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


def test_a_survey_of_many_groups_is_spread_over_ticks():
    rig = Rig(100)
    rig.add_groups("team", 30)
    for tick in (1, 2, 3):
        rig.reports.tick(slices_of(9))
        assert len({write.key for write in rig.sent}) == 10 * tick


def test_a_census_that_is_broken_off_outlives_what_it_was_counting():
    rig = Rig(100)
    model = rig.model
    model.nodes(cpu=8)
    model.queue("team", max={"cpu": 0})
    pods = [model.pod(f"p{size}", cpu=size) for size in range(1, 9)]
    model.pod("stays", queue="other", cpu=9)
    while rig.reports.census is None:
        rig.reports.tick(slices_of(0))
        if pods:
            model.delete("Pod", pods.pop())
    assert not pods
    assert rig.reports.census.status("other").waiting_pods == 1


def test_namespaces_take_turns_to_have_statuses_written():
    rig = Rig(1)
    rig.add_groups("flood", 30)
    rig.add_groups("other", 1)
    rig.reports.tick(slices_of(100))
    assert [write.tenant for write in rig.sent] == ["flood", "other", "flood"]
