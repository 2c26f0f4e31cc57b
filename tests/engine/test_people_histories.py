"""Seeded random histories with users and their controls. `MUSTER_PEOPLE=100:900` runs others."""

import os

import pytest

from model.histories import play
from model.people import PeopleHistory

SEEDS = range(*map(int, os.environ.get("MUSTER_PEOPLE", "0:20").split(":")))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_history_with_people_keeps_the_promises(seed):
    history = PeopleHistory(seed)
    play(history)
    assert history.model.objects["Pod"] or history.model.log, "nothing ever happened"
