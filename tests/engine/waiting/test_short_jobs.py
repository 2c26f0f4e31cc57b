"""The bound on how long short jobs may delay work for which room gathers."""

import pytest

from support.manifests import lasting


@pytest.fixture
def team(model):
    model.nodes(cpu=2)
    model.queue("team", overtakeFor="0s", shortJobs={"upTo": "5m", "mayDelay": "5m"})
    model.pod("first", cpu=2, **lasting(3600))
    model.pod("large", cpu=2)
    model.pods("quick", 3, cpu=2, **lasting(300))
    return model


def test_the_delay_counts_from_when_the_room_is_really_free(team):
    team.wait(10)
    team.finish("first")
    assert team.running() == ["quick0"]
    team.wait(300)
    team.finish("quick0")
    assert team.running() == ["large"]


def test_an_early_end_lets_no_job_go_first_that_is_longer_than_the_delay(team):
    team.queue("team", shortJobs={"upTo": "5m", "mayDelay": "1m"})
    team.wait(10)
    team.finish("first")
    assert team.running() == ["large"]


@pytest.mark.parametrize("edited", ["Pod", "Queue"])
def test_an_edit_does_not_let_work_be_delayed_afresh(team, edited):
    team.wait(3600)
    team.finish("first")
    if edited == "Pod":
        team.get("large")["metadata"]["annotations"]["muster.dev/priority"] = "5"
        team.edit("Pod", "large")
    else:
        team.queue("team", weight=2)
    team.wait(300)
    team.finish("quick0")
    assert team.running() == ["large"]


def test_a_job_that_goes_first_counts_in_full_even_if_it_ends_in_time(model):
    model.nodes(cpu=2)
    model.queue("team", overtakeFor="0s", shortJobs={"upTo": "5m", "mayDelay": "5m"})
    model.pod("first", cpu=1, **lasting(3600))
    model.pod("large", cpu=2)
    model.pod("early", cpu=1, **lasting(300))
    assert sorted(model.running()) == ["early", "first"]
    model.wait(300)
    model.finish("early")
    model.wait(3200)
    model.pod("late", cpu=1, **lasting(300))
    assert model.running() == ["first"]
