"""When a waiting pod's reason becomes due."""

from types import SimpleNamespace

import pytest

from model.cluster import Model
from muster.api import objects
from muster.controller import conditions
from support.manifests import pod_group


class Rig:
    def __init__(self):
        self.model = Model()
        self.model.nodes()
        self.conditions = conditions.PodConditions(self.model.engine, client=None, delay=1.0)

    def arrive(self, name, **template):
        self.model.pod(name, **template)
        self.conditions.note(self.model.engine.pods[f"team/{name}"], objects.Pod())

    def due_after(self, seconds):
        self.model.wait(seconds)
        return sorted(key.removeprefix("team/") for key, _, _ in self.conditions.reports())


@pytest.fixture
def rig(monkeypatch):
    rig = Rig()
    monkeypatch.setattr(conditions, "time", SimpleNamespace(monotonic=lambda: rig.model.now))
    return rig


def test_a_gang_that_is_still_being_created_gets_its_reasons_once_that_stops(rig):
    rig.model.add(pod_group("g", 3))
    rig.arrive("first", group="g")
    rig.arrive("lone", cpu=1000)
    assert rig.due_after(0.75) == []
    rig.arrive("second", group="g")
    assert rig.due_after(0.5) == ["lone"]
    assert rig.due_after(0.5) == ["first", "second"]


def test_new_members_do_not_put_off_the_reasons_of_a_gang_that_is_complete(rig):
    rig.model.add(pod_group("g", 1))
    rig.arrive("first", group="g", cpu=1000)
    assert rig.due_after(0.75) == []
    rig.arrive("second", group="g", cpu=1000)
    assert rig.due_after(0.5) == ["first"]
