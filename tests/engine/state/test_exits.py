"""Exits stay in order of time, whether few or many change at once."""

import random

import pytest

from muster.engine.model.pod import BLANK, Pod
from muster.engine.state.exits import Exit, Exits


@pytest.mark.parametrize("at_once", [1, 5, 100])
def test_exits_are_those_added_and_not_removed_with_ties_in_order_of_adding(model, at_once):
    chance, queue = random.Random(at_once), model.engine.queues.named("team")
    exits, expected = Exits.none(), {}
    for _ in range(20):
        pods = [Pod(BLANK, "team", {}, name="", key="") for _ in range(2 * at_once)]
        added = {
            pod: Exit(chance.randrange(9), queue, pod.arrival, {"cpu": pod.arrival}, pod.arrival)
            for pod in pods
        }
        expected |= added
        gone = chance.sample(list(expected), at_once)
        exits = exits.plus(list(added.values())).without(gone)
        expected = {pod: one for pod, one in expected.items() if pod not in gone}
        in_order = sorted(expected.values(), key=lambda one: one.time)
        assert exits.times.tolist() == [one.time for one in in_order]
        assert exits.nodes.tolist() == exits.amounts("cpu").tolist() == [e.pod for e in in_order]
