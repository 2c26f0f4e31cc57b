"""When the operator may stop its loop to take events in batches."""

import asyncio

import pytest

from muster.controller import pacing
from muster.kube.writes import Urgency, Write, WriteQueue


async def naps(*, earlier=100, lifts=8, gang_lifts=0, launching=False, spent=0.001):
    """Whether it naps after a step that leaves these writes unanswered."""
    taken, now = [], 1000.0
    writes = WriteQueue(lambda: True)
    pacer = pacing.Pacer(writes, clock=lambda: now, stop_for=taken.append)
    await pacer.rest(0, launching=False)
    now += 1
    writes.admission_writes += earlier
    for index, urgency in enumerate([Urgency.ADMIT] * lifts + [Urgency.FINISH] * gang_lifts):
        writes.submit(Write(f"p{index}", "team", urgency, asyncio.Event().wait, lambda _: None))
    sender = asyncio.create_task(writes.run())
    await pacer.rest(spent, launching)
    sender.cancel()
    return bool(taken)


@pytest.mark.parametrize(
    ("situation", "expected"),
    [
        pytest.param({}, True, id="a flood of lone pods"),
        pytest.param({"earlier": 0}, False, id="one small Job on a quiet cluster"),
        pytest.param({"lifts": 1}, False, id="a client that waits for each lift"),
        pytest.param({"lifts": 33}, False, id="more writes than senders"),
        pytest.param({"gang_lifts": 1}, False, id="a gang has begun to start"),
        pytest.param({"launching": True}, False, id="a gang is being nominated"),
        pytest.param({"spent": 0.09}, False, id="the operator is the limit"),
    ],
)
def test_it_naps_only_when_that_holds_nothing_up(situation, expected):
    assert asyncio.run(naps(**situation)) == expected
