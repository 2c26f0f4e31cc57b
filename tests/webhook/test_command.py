"""`muster-webhook` explains a bad start."""

import pytest

from muster_webhook.main import main


def test_a_bad_port_is_named(capsys):
    with pytest.raises(SystemExit):
        main(["--port=70000"])
    assert "'70000' is not a port" in capsys.readouterr().err


def test_missing_credentials_end_in_a_message(monkeypatch, tmp_path):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    with pytest.raises(SystemExit, match="cannot load Kubernetes credentials"):
        main([])


@pytest.mark.parametrize(
    ("text", "cause"), [("{", "truncated"), ('{"max": {"cpu": "much"}}', "not a quantity")]
)
def test_bad_queue_defaults_are_named(capsys, text, cause):
    with pytest.raises(SystemExit):
        main([f"--queue-defaults={text}"])
    assert cause in capsys.readouterr().err
