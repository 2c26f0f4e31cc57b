"""Whatever has happened, a wait can be inspected, and its causes agree with its reason."""

import pytest

from model.histories import play
from model.history import History
from muster.api import kinds


@pytest.mark.parametrize("seed", range(4))
def test_the_first_cause_of_every_wait_gives_its_reason(seed):
    history = History(seed)

    def inspect_all():
        for kind in (kinds.POD, kinds.POD_GROUP, kinds.RESERVATION):
            for key in history.model.objects[kind.name]:
                found = history.model.engine.queries.inspect(kind, key)
                if found and found.why:
                    assert found.obstacles[0].why.reason == found.why.reason
                    assert len({obstacle.why for obstacle in found.obstacles}) == len(
                        found.obstacles
                    )

    history.on_rest = inspect_all
    play(history)
