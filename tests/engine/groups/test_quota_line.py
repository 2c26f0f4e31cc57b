"""Gangs under a native ResourceQuota, over time. Here the test plays the Job controller."""

import pytest

from model.cluster import Model
from muster.engine.groups.quota_line import PATIENCE, NoteAside, Wake, Withdraw
from support.manifests import job, pod_group


class Line:
    def __init__(self, model):
        self.model, self.marked, self.woken = model, {}, set()
        model.nodes(1, cpu=64)

    def gang(self, name, pods, size=8, parallelism=None, cpu=1, **spec):
        self.model.add(pod_group(name, size, **spec), job(name, parallelism or size))
        self.create(name, range(pods), cpu)

    def create(self, name, indexes, cpu=1):
        uid = self.model.get(name, "Job")["metadata"]["uid"]
        for index in indexes:
            pod = self.model.gated_pod(f"{name}{index}", group=name, cpu=cpu)
            owner = {"kind": "Job", "name": name, "uid": uid, "controller": True}
            pod["metadata"]["ownerReferences"] = [owner]
            self.model.add(pod)

    def run(self, seconds=2, hard=8, others=0):
        model = self.model
        for _ in range(seconds * 2):
            used = {"used": {"pods": len(model.live()) + others}}
            quota = {"kind": "ResourceQuota", "metadata": {"name": "budget"}}
            model.add(quota | {"spec": {"hard": {"pods": hard}}, "status": used})
            for move in model.engine.quota_line.review(model.now, self.marked):
                assert model.engine.quota_line.is_wanted(move)
                match move:
                    case NoteAside(group, None):
                        del self.marked[group.key]
                    case NoteAside(group, aside):
                        self.marked[group.key] = aside
                    case Withdraw(group, pod):
                        assert group.key in self.marked
                        model.delete("Pod", pod.name)
                    case Wake(_, creator):
                        self.woken.add(creator.name)
            model.wait(0.5)


@pytest.fixture
def line(model):
    return Line(model)


@pytest.fixture
def halves(line):
    line.gang("a", 5)
    line.gang("b", 3)
    line.run(3)
    return line


def test_the_later_gang_gives_way_and_is_called_back(model, halves):
    assert (len(model.gated("a")), model.gated("b"), halves.woken) == (5, [], {"a"})
    assert "ResourceQuota budget allows 8; gang a goes first" in model.status("b").message
    halves.create("a", range(5, 8))
    halves.run()
    assert "it is next" in model.status("b").message
    model.finish(*model.running("a"))
    halves.run()
    assert (halves.marked, halves.woken) == ({}, {"a", "b"})


def test_a_restart_keeps_the_line(model, halves):
    before = dict(halves.marked), model.status("b").message
    model.restart()
    halves.run()
    assert (halves.marked, model.status("b").message) == before


def test_observe_mode_calls_every_gang_back(model, halves):
    model.settings = Model(observe=True).settings
    model.restart()
    halves.run()
    assert not halves.marked
    assert "b" in halves.woken


def test_so_does_a_namespace_that_is_no_longer_managed(model, halves):
    model.namespace("team", managed=False)
    halves.run()
    assert not halves.marked
    assert "b" in halves.woken


def test_a_gang_that_was_too_large_is_measured_again_when_its_job_shrinks(model, line):
    line.gang("a", 8, size=9)
    line.run()
    assert (model.status("a").phase, model.gated()) == ("Infeasible", [])
    model.edit("Job", "a", parallelism=8)
    line.run()
    assert (line.marked, line.woken) == ({}, {"a"})


def test_waiting_for_the_quota_is_no_ground_for_a_timeout(model, line):
    line.gang("a", 5, timeout="5s", onTimeout="Fail")
    line.run(10, others=3)
    assert (model.status("a").phase, len(model.gated())) == ("Pending", 5)


def test_a_gang_whose_pods_never_come_loses_its_turn(model, line):
    line.gang("a", 4, parallelism=4)
    line.gang("b", 4)
    line.run(int(PATIENCE) + 6)
    assert (model.gated(), set(line.marked)) == ([], {"team/a"})
    assert "b" in line.woken


def test_a_whole_gang_that_no_node_could_take_gives_way(model, line):
    line.gang("a", 6, size=6, cpu=100)
    line.gang("b", 2)
    line.run(3)
    assert (model.gated(), set(line.marked)) == (["b0", "b1"], {"team/a"})


def test_a_quota_with_room_for_all_costs_no_write(line):
    line.run(hard=16)
    line.gang("a", 5)
    line.gang("b", 3)
    line.run(int(PATIENCE) + 2, hard=16)
    assert (line.marked, line.woken) == ({}, set())


def test_a_gang_that_got_no_pod_at_all_names_the_full_quota(model, line):
    line.gang("a", 8)
    line.gang("b", 0)
    line.run()
    assert "ResourceQuota budget has no pods free" in model.status("b").message


@pytest.mark.parametrize(("hard", "kept"), [(8, 0), (10, 1)])
def test_a_kept_place_never_takes_the_quota_of_the_replacement(model, line, hard, kept):
    line.gang("a", 8)
    line.run(hard=hard)
    model.finish("a0", phase="Failed")
    assert len(model.placeholders()) == kept
