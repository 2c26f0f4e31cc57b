"""When the operator may stop its loop to take events in batches."""

import asyncio

import pytest

from muster.controller import pacing
from muster.kube.writes import Urgency, Write, WriteQueue


async def nap(*, earlier=100, lifts=8, gang_lifts=0, launching=False, spent=0.001, answer_time=0):
    """How long it naps after a step that leaves these writes unanswered."""
    taken, now = [], 1000.0
    writes = WriteQueue(lambda: True, concurrency=32)
    writes.answer_time = answer_time
    pacer = pacing.Pacer(writes, clock=lambda: now, stop_for=taken.append)
    await pacer.rest(0, launching=False)
    now += 1
    writes.admission_writes += earlier
    for index, urgency in enumerate([Urgency.ADMIT] * lifts + [Urgency.FINISH] * gang_lifts):
        writes.submit(Write(f"p{index}", "team", urgency, asyncio.Event().wait, lambda _: None))
    sender = asyncio.create_task(writes.run())
    await pacer.rest(spent, launching)
    sender.cancel()
    return sum(taken)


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
    assert bool(asyncio.run(nap(**situation))) == expected


@pytest.mark.parametrize(
    ("situation", "expected"),
    [
        pytest.param({"gang_lifts": 100}, 0.05, id="every sender waits for an answer"),
        pytest.param({"lifts": 100, "launching": True}, 0.05, id="nominations as well"),
        pytest.param({"gang_lifts": 16}, 0.025, id="half of them do"),
        pytest.param({"gang_lifts": 4}, 0, id="a small gang, or the last of a large one"),
        pytest.param({"gang_lifts": 100, "answer_time": 0.015}, 0, id="a quick API server"),
        pytest.param({"gang_lifts": 100, "answer_time": 30}, 0.08, id="one that has stalled"),
        pytest.param({"gang_lifts": 100, "spent": 0.09}, 0, id="the operator is the limit"),
    ],
)
def test_it_naps_for_half_of_the_work_that_the_api_server_has(situation, expected):
    situation = {"earlier": 0, "lifts": 0, "answer_time": 0.1} | situation
    assert asyncio.run(nap(**situation)) == pytest.approx(expected)
