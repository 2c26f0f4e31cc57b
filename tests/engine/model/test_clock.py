"""Alarms ring once and in order, unless they are cancelled or replaced."""

import math
import weakref

from muster.engine.model.clock import Clock


def test_alarms_ring_by_time_and_then_in_the_order_in_which_they_were_set():
    clock, rung = Clock(), []
    for subject, when in [("late", 9), ("b", 2), ("a", 2), ("first", 1)]:
        clock.alarm(subject, when, rung.append)
    clock.advance(2)
    clock.advance(3)
    assert (rung, clock.next_alarm) == (["first", "b", "a"], 9)


def test_a_subject_has_only_its_latest_alarm():
    clock, rung = Clock(), []
    for subject, when in [("moved", 1), ("moved", 5), ("dropped", 1), ("dropped", math.inf)]:
        clock.alarm(subject, when, rung.append)
    clock.advance(4)
    assert (rung, clock.next_alarm) == ([], 5)
    clock.advance(5)
    assert (rung, clock.next_alarm) == (["moved"], math.inf)


def test_the_rest_still_ring_after_thousands_are_cancelled():
    clock, rung = Clock(), []
    for number in range(5000):
        clock.alarm(number, 5000 - number, rung.append)
    for number in range(5000):
        if number % 1000:
            clock.cancel(number)
    clock.advance(5000)
    assert rung == [4000, 3000, 2000, 1000, 0]


def test_a_cancelled_alarm_does_not_keep_its_subject_in_memory():
    class Subject:
        pass

    clock, subject = Clock(), Subject()
    reference = weakref.ref(subject)
    clock.alarm(subject, 1, print)
    clock.cancel(subject)
    del subject
    assert reference() is None


def test_alarms_stay_as_far_off_when_the_wall_clock_is_set_back():
    clock, rung = Clock(), []
    clock.advance(1000)
    clock.alarm("soon", 1010, rung.append)
    end = clock.steady(1010)
    clock.advance(999.5)
    assert clock.now == 1000
    clock.advance(100)
    assert (clock.now, clock.next_alarm, clock.wall(end), rung) == (100, 110, 110, [])
