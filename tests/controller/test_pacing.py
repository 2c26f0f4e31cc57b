"""How long the operator rests between steps."""

import pytest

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
