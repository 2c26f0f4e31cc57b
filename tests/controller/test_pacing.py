"""How long the operator rests between steps."""

from types import SimpleNamespace

import pytest

from muster.controller import pacing
from muster.controller.pacing import rest_after


@pytest.mark.parametrize(
    ("spent", "rest"),
    [
        pytest.param(0.0002, 0, id="not after a quick step"),
        pytest.param(0.001, 0.008, id="several times as long as a short step"),
        pytest.param(0.01, 0.02, id="but only while that goes unnoticed"),
        pytest.param(0.1, 0.1, id="as long again as a long step"),
        pytest.param(5, 0.25, id="never more than a quarter of a second"),
    ],
)
def test_the_rest_follows_the_length_of_the_step(spent, rest):
    assert rest_after(spent) == pytest.approx(rest)


@pytest.mark.parametrize(("first_asked", "ends"), [(0.001, 0.011), (0.5, 1.0)])
def test_a_slice_lasts_at_least_as_long_as_it_took_to_get_there(monkeypatch, first_asked, ends):
    moments = iter([0, first_asked, ends - 0.001, ends + 0.001])
    monkeypatch.setattr(pacing, "time", SimpleNamespace(monotonic=lambda: next(moments)))
    stretch = pacing.TimedSlice()
    assert [stretch.is_over() for _ in range(3)] == [False, False, True]
