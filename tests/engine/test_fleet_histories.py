"""Seeded random histories with flavors and racks. `MUSTER_FLEETS=100:900` runs other seeds."""

import os

import pytest

from model.fleet import FleetHistory
from model.histories import play

SEEDS = range(*map(int, os.environ.get("MUSTER_FLEETS", "0:30").split(":")))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_history_on_a_fleet_keeps_the_promises(seed):
    history = FleetHistory(seed)
    play(history)
    assert history.model.objects["Pod"] or history.model.log, "nothing ever happened"
