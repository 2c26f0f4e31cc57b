"""whenFull: ScaleUp shows an autoscaler the work that has quota and no nodes."""

import pytest

from support.manifests import GPU, reservation


@pytest.fixture(autouse=True)
def autoscaled(model):
    model.queue("team", whenFull="ScaleUp", scaleUpTimeout="1m")


def test_only_work_with_quota_is_shown_to_the_autoscaler(model):
    model.queue("team", max={GPU: 2})
    model.pods("p", 5, gpu=1)
    assert model.gated() == ["p2", "p3", "p4"]


def test_a_gang_starts_once_all_its_placeholders_are_bound(model):
    model.gang("g", 2, gpu=8)
    model.nodes(gpu=8)
    model.restart()
    assert (len(model.placeholders()), model.running()) == (2, [])
    model.nodes(gpu=8)
    assert (model.placeholders(), model.running()) == ([], ["g0", "g1"])


def test_only_the_earliest_holds_a_part_and_only_until_the_timeout(model):
    model.nodes(gpu=8)
    model.gang("a", 2, gpu=8)
    model.add(reservation("b", 2, gpu=8))
    assert (len(model.placeholders("a")), model.placeholders("b")) == (2, [])
    model.wait(61)
    assert (model.placeholders("a"), len(model.placeholders("b"))) == ([], 2)
    assert "scaleUpTimeout" in model.why("a0").message


def test_asks_for_different_pools_scale_up_side_by_side(model):
    model.gang("a", 2, cpu=1, nodeSelector={"pool": "a"})
    model.gang("b", 2, cpu=1, nodeSelector={"pool": "b"})
    assert len(model.placeholders()) == 4


def test_a_trickling_reservation_scales_up_as_far_as_its_quota_goes(model):
    model.queue("team", max={"cpu": 3})
    model.pod("busy", cpu=1)
    model.add(reservation("r", 3, cpu=1, mode="Trickle"))
    assert len(model.placeholders()) == 2
    model.nodes()
    model.finish("busy")
    assert model.status("r", "Reservation").phase == "Available"


def test_a_gang_or_a_reservation_without_quota_causes_no_scale_up(model):
    model.nodes(gpu=1)
    model.queue("team", max={GPU: 2})
    model.pod("busy", gpu=1)
    members = model.gang("g", 2, gpu=1)
    model.add(reservation("r", 2, gpu=1))
    assert (model.gated(), model.placeholders()) == (members, [])
    assert model.why("g0").reason == "WaitingForQuota"
    assert model.status("r", "Reservation").phase == "Pending"
