"""`muster-operator` explains a bad flag."""

import pytest

from muster.controller.options import parse_options


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--port=70000", "must be from 1 to 65535"),
        ("--concurrent-writes=0", "must be from 1 to 256"),
        ("--concurrent-writes=257", "must be from 1 to 256"),
        ("--status-writes-per-second=0", "must be at least 1"),
        ("--bind-timeout=2", "is not a duration"),
        ('--queue-defaults={"max": {"cpu": "much"}}', "not a quantity"),
    ],
)
def test_a_bad_flag_is_named_with_its_cause(capsys, flag, cause):
    with pytest.raises(SystemExit):
        parse_options([flag])
    error = capsys.readouterr().err.splitlines()[-1]
    assert flag.partition("=")[0] in error
    assert cause in error


@pytest.mark.parametrize("count", [1, 256])
def test_the_limits_of_concurrent_writes_are_allowed(count):
    assert parse_options([f"--concurrent-writes={count}"]).concurrent_writes == count
