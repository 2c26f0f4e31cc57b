"""Queue trees at the limit of their depth, and past it."""

import random

import pytest

from muster.api.crds import QueueSpec
from muster.engine.model import queues
from muster.engine.model.settings import Settings


def test_work_runs_down_to_the_limit_and_below_it_once_the_tree_is_shortened(model):
    model.nodes()
    model.queue("q1")
    model.eager = False
    for depth in range(2, 1003):
        model.queue(f"q{depth}", parent=f"q{depth - 1}")
    model.eager = True
    model.pod("at", cpu=1, queue="q1000")
    model.pod("past", cpu=1, queue="q1002")
    assert model.running() == ["at"]
    assert "deeper than the limit of 1,000 levels" in model.why("past").message
    census = model.engine.census()
    assert census.status("q1").running_pods == 1
    assert census.status("q1001").conditions[0].reason == "Invalid"
    model.queue("q3", parent="")
    assert model.running() == ["at", "past"]


@pytest.mark.parametrize("seed", range(20))
def test_what_is_too_deep_does_not_depend_on_the_order_of_edits(monkeypatch, seed):
    monkeypatch.setattr(queues, "MAX_DEPTH", 3)
    draw, tree, names = random.Random(seed), queues.QueueTree(Settings()), list("abcdefghij")
    for name in names:
        tree.specs[name] = QueueSpec()
        tree.reread(tree.named(name))
        tree.named(name).used["pods"] = 1
    for _ in range(200):
        edited = draw.choice(names)
        tree.specs[edited] = QueueSpec(parent=draw.choice([None, *names]))
        tree.reread(tree.named(edited))
        for queue in tree.by_name.values():
            path = [queue.name]
            while len(path) <= 3 and (parent := tree.specs[path[-1]].parent):
                path.append(parent)
            assert bool(tree.problem(queue)) == (len(path) > 3)
            assert tree.problem(queue) or [level.name for level in queue.path] == path
            assert queue.used["pods"] == len(list(queue.subtree()))
