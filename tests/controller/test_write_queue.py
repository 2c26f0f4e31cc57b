"""Whose write goes next. A stand-in for the API server answers only when the test says so."""

import asyncio
from collections import Counter, deque
from functools import partial

import pytest

from model.cluster import Model
from muster.controller.actions import Actions
from muster.controller.placeholders import Pause
from muster.controller.reports import Reports
from muster.kube.client import ApiError
from muster.kube.writes import Urgency, Write, WriteQueue


class Rig:
    def __init__(self, concurrency=128):
        self.now = 0.0
        self.queue = WriteQueue(lambda: True, concurrency, lambda: self.now)
        self.sent, self.unanswered = [], deque()
        self._loop = asyncio.new_event_loop()
        self._running = self._loop.create_task(self.queue.run())

    def close(self):
        self._running.cancel()
        self._loop.run_until_complete(asyncio.wait([self._running]))
        self._loop.close()

    def submit(self, tenant, count=1, urgency=Urgency.ADMIT):
        for index in range(count):
            key = f"{tenant}/{urgency.name}{index}"
            self.queue.submit(Write(key, tenant, urgency, partial(self.send, key), lambda _: None))
        self.rest()

    async def send(self, what):
        self.sent.append(what)
        self.unanswered.append((what, answer := self._loop.create_future()))
        await answer

    async def request(self, method, path, body, **_):
        """As the client, for patches of pods."""
        namespace, _, name, *status = path.partition("?")[0].split("/")[4:]
        await self.send(f"{namespace}/{'nominate' if status else 'lift'} {name}")

    def answer(self, count=1):
        for _ in range(count):
            self.unanswered.popleft()[1].set_result(None)
            self.rest()

    def rest(self):
        for _ in range(6):  # rounds of the loop, from an answer to the next send
            self._loop.run_until_complete(asyncio.sleep(0))

    def in_flight(self):
        return Counter(what.partition("/")[0] for what, _ in self.unanswered)


@pytest.fixture
def rig(request):
    made = Rig(getattr(request, "param", 128))
    yield made
    made.close()


@pytest.mark.parametrize("urgency", Urgency)
def test_a_flood_leaves_room_for_another_namespace_at_once(rig, urgency):
    rig.submit("flood", 600, urgency)
    rig.submit("other")
    assert rig.in_flight() == {"flood": 112, "other": 1}


def test_a_flood_has_few_in_flight_while_others_write(rig):
    rig.submit("other")
    rig.answer()
    rig.submit("flood", 600, Urgency.FINISH)
    assert rig.in_flight() == {"flood": 16}
    rig.now += 10
    rig.answer()
    assert rig.in_flight() == {"flood": 112}


def test_reports_of_others_do_not_slow_a_gang(rig):
    rig.submit("other", urgency=Urgency.REPORT)
    rig.submit("flood", 600, Urgency.FINISH)
    assert rig.in_flight()["flood"] == 112


def test_many_namespaces_together_keep_to_the_limit(rig):
    for index in range(20):
        rig.submit(f"n{index}", 20)
    assert rig.in_flight().total() == 128
    rig.answer(400)
    assert len(set(rig.sent)) == 400
    assert not any(rig.queue.counts.values())


@pytest.mark.parametrize("rig", [1], indirect=True)
@pytest.mark.parametrize("urgency", Urgency)
def test_a_write_waits_for_one_of_a_flood_at_most(rig, urgency):
    rig.submit("flood", 50, urgency)
    rig.submit("other")
    rig.answer(2)
    assert "other/ADMIT0" in rig.sent


@pytest.mark.parametrize("rig", [1], indirect=True)
def test_a_gangs_lifts_have_every_other_turn_however_many_namespaces_write(rig):
    for index in range(20):
        rig.submit(f"n{index}", 5)
    rig.submit("gang", 5, Urgency.FINISH)
    rig.answer(10)
    assert sum(key.startswith("gang") for key in rig.sent) == 5


@pytest.mark.parametrize("rig", [1], indirect=True)
def test_within_a_namespace_lifts_of_a_gang_go_first_and_reports_last(rig):
    rig.submit("first")
    for urgency in reversed(Urgency):
        rig.submit("team", 2, urgency)
    rig.answer(6)
    assert rig.sent[1:] == [f"team/{urgency.name}{i}" for urgency in Urgency for i in range(2)]


def test_an_objects_writes_stay_in_order_whatever_their_urgency(rig):
    for urgency in reversed(Urgency):
        send = partial(rig.send, urgency.name)
        rig.queue.submit(Write("pod", "team", urgency, send, lambda _: None))
    rig.rest()
    for count in (1, 2, 3):
        assert rig.sent == ["REPORT", "ADMIT", "FINISH"][:count]
        rig.answer()


@pytest.mark.parametrize("rig", [1], indirect=True)
def test_a_write_that_waits_to_be_retried_holds_no_slot(rig):
    rig.submit("failing")
    rig.submit("other")
    rig.unanswered.popleft()[1].set_exception(ApiError(503, "busy"))
    rig.rest()
    assert rig.in_flight() == {"other": 1}


def test_no_lift_of_a_gang_goes_before_its_last_nomination_while_others_pass(rig):
    model = Model()
    model.namespace("other")
    model.nodes(41, cpu=1)
    engine, model.eager = model.engine, False
    reports = Reports(engine, rig, rig.queue, 1.0, 20)
    actions = Actions(engine, rig, rig.queue, reports, None, Pause("pause"), lambda: None)

    def step():
        model.deliver()
        while model.writes:
            actions.carry_out(model.writes.popleft())
        rig.rest()

    def lifts():
        return [what for what in rig.sent if "/lift" in what]

    model.gang("g", 40, cpu=1)
    step()  # records the admission
    step()
    straggler = rig.unanswered.popleft()
    model.pod("lone", namespace="other", cpu=1)
    step()
    while rig.unanswered:
        rig.answer()
        step()
    assert sum("team/nominate" in what for what in rig.sent) == 40
    assert lifts() == ["other/lift lone"]
    rig.unanswered.append(straggler)
    while rig.unanswered:
        rig.answer()
        step()
    assert len(lifts()) == 41
