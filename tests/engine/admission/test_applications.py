"""Limits on applications: maxRunningApplications and StateAware."""

import pytest


@pytest.fixture
def state_aware(model):
    model.nodes()
    model.queue("team", ordering="StateAware")
    return model


def test_max_running_applications_holds_at_every_level_and_lets_running_ones_grow(model):
    model.nodes()
    model.queue("top", maxRunningApplications=2)
    for queue in "xy":
        model.queue(queue, parent="top")
    for app, queue in zip("abc", "xyx", strict=True):
        model.pod(f"{app}-0", app=app, queue=queue)
    model.pod("a-1", app="a", queue="x")
    assert model.gated() == ["c-0"]
    assert "maxRunningApplications is 2" in model.why("c-0").message
    model.finish("b-0")
    assert model.gated() == []


@pytest.mark.parametrize("ending", ["second pod", "timeout", "exit"])
def test_one_application_at_a_time_is_starting(state_aware, ending):
    model = state_aware
    for app in "abc":
        model.pod(f"{app}-driver", app=app)
    model.wait(200)
    model.restart()
    assert (model.running(), model.why("b-driver").reason) == (["a-driver"], "WaitingForTurn")
    if ending == "second pod":
        model.pod("a-executor", app="a")
    elif ending == "timeout":
        model.wait(101)
    else:
        model.finish("a-driver")
    assert model.gated() == ["c-driver"]


@pytest.mark.parametrize("ended", ["a-0", "a-1"])
def test_a_running_application_is_not_starting_again_after_a_restart(state_aware, ended):
    model = state_aware
    model.pod("a-0", app="a")
    model.pod("a-1", app="a")
    model.delete("Pod", ended)
    model.restart()
    model.pod("b-0", app="b")
    model.pod("a-2", app="a")
    assert model.gated() == []


def test_an_application_that_opts_out_delays_nobody_and_shows_its_tag(state_aware):
    model = state_aware
    model.pod("generated")
    model.pod("driver", app="spark")
    listed = [(a.id, a.state, a.tags) for a in model.status("team", "Queue").applications]
    assert listed == [
        ("spark", "Starting", {}),
        ("generated", "Running", {"application.stateaware.disable": "true"}),
    ]


def test_an_application_that_cannot_start_blocks_nobody(state_aware):
    state_aware.pod("huge", app="a", cpu=100)
    state_aware.pod("driver", app="b")
    assert state_aware.running() == ["driver"]
