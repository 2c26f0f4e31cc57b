"""What `muster` does before it has reached a cluster."""

import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from muster.cli.main import app
from muster.cli.terminal import printable


def kubeconfig(server: str) -> str:
    return json.dumps(
        {
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "clusters": [{"name": "test", "cluster": {"server": server}}],
            "users": [{"name": "test", "user": {"token": "none"}}],
        }
    )


def only_line(*arguments: str) -> str:
    result = CliRunner().invoke(app, ["release", "--dry-run", *arguments])
    assert result.exit_code == 1
    [line] = result.output.splitlines()
    return line


def test_help_imports_nothing_slow() -> None:
    script = "from muster.cli.main import main; main()"
    command = [sys.executable, "-X", "importtime", "-c", script, "release", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split()[-1] for line in result.stderr.splitlines()}
    assert "--dry-run" in result.stdout
    assert "typer" in imported
    assert not imported & {"asyncio", "aiohttp", "kubernetes", "kopf", "numpy", "rich"}


def test_unreachable_cluster_gets_one_line(tmp_path: Path) -> None:
    with socket.socket() as never_listening:
        never_listening.bind(("127.0.0.1", 0))
        server = f"https://127.0.0.1:{never_listening.getsockname()[1]}"
        (tmp_path / "config").write_text(kubeconfig(server))
        line = only_line(f"--kubeconfig={tmp_path / 'config'}")
    assert line.startswith(f"muster: cannot reach {server}")


@pytest.mark.parametrize(
    "content",
    [None, "", "{not: yaml", "just words", kubeconfig("https://127.0.0.1")],
    ids=["missing", "empty", "malformed", "not a mapping", "no such context"],
)
def test_unusable_kubeconfig_gets_one_line(tmp_path: Path, content: str | None) -> None:
    if content is not None:
        (tmp_path / "config").write_text(content)
    line = only_line(f"--kubeconfig={tmp_path / 'config'}", "--context=other")
    assert line.startswith("muster: cannot load Kubernetes credentials")


def test_control_characters_are_spelled_out() -> None:
    assert printable("\x1b[2Jé\n[red]\u202e") == "\\x1b[2Jé\\n[red]\\u202e"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("release job/x", "muster resume job/x"),
        ("release -n team job/x --yes", "muster resume job/x"),
        ("release 1234", "muster resume job/NAME"),
        ("release --dryrun", "takes no '--dryrun'"),
        ("pause job/x", "muster hold job/NAME"),
        ("resume", "--all"),
        ("resume --all job/x", "--all"),
        ("resume --all -n team", "takes no -n"),
        ("cancel x", "is none of job/NAME"),
        ("hold reservation/x", "not one of the kinds"),
        ("move job/x", "and then the queue"),
        ("move job/x job/y", "and then the queue"),
        ("prioritize job/x high", "not a whole number"),
        ("prioritize job/x 2147483648", "a priority is from"),
    ],
)
def test_a_slip_is_answered_before_any_cluster_is_asked(
    tmp_path: Path, line: str, words: str
) -> None:
    result = CliRunner().invoke(app, [*line.split(), f"--kubeconfig={tmp_path / 'absent'}"])
    assert result.exit_code == 2
    assert words in result.stderr
