"""How `queues`, `apps`, `why` and `doctor` take their arguments."""

import json
import os
import socket
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from muster.cli.main import app
from muster.cli.options import chosen_namespace, command_first
from muster.cli.targets import parse_target


def write_config(path, server="https://127.0.0.1"):
    both = {"cluster": "test", "user": "test"}
    config = {
        "current-context": "plain",
        "contexts": [
            {"name": "plain", "context": both},
            {"name": "team", "context": both | {"namespace": "vision"}},
        ],
        "clusters": [{"name": "test", "cluster": {"server": server}}],
        "users": [{"name": "test", "user": {"token": "none"}}],
    }
    path.write_text(json.dumps(config))
    return str(path)


@pytest.mark.parametrize(
    "command", [["queues"], ["queues", "-w"], ["apps"], ["why", "a"], ["doctor"]]
)
def test_unreachable_cluster_gets_one_line(tmp_path, command):
    with socket.socket() as never_listening:
        never_listening.bind(("127.0.0.1", 0))
        server = f"https://127.0.0.1:{never_listening.getsockname()[1]}"
        config = write_config(tmp_path / "config", server)
        result = CliRunner().invoke(app, [*command, f"--kubeconfig={config}"])
    [line] = result.output.splitlines()
    assert result.exit_code == 1
    assert line.startswith(f"muster: cannot reach {server}")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["why", "service/a"], "not one of the kinds"),
        (["why", "pod/"], "not an object's name"),
        (["why", "pod/.."], "not an object's name"),
        (["why", "pod/a?watch=1\x1b[2J"], "not an object's name"),
        (["apps", "-n", "../nodes"], "not a namespace's name"),
        (["queues", "-o", "xml"], "xml"),
    ],
)
def test_bad_arguments_are_named(tmp_path, arguments, cause):
    result = CliRunner().invoke(app, [*arguments, f"--kubeconfig={tmp_path / 'absent'}"])
    assert result.exit_code == 2
    assert cause in result.output
    assert "\x1b" not in result.output


def test_targets_are_spelled_as_for_kubectl():
    assert parse_target("a", None) == parse_target("pods", "a") == ("pod", "a")
    assert parse_target("job.batch/a", None) == ("job", "a")
    assert parse_target("mpg/a", None) == parse_target("PodGroup", "a") == ("podgroup", "a")


def test_namespace_is_the_flags_or_else_the_contexts(tmp_path):
    config = write_config(tmp_path / "config")
    assert chosen_namespace(None, config, None) == "default"
    assert chosen_namespace(None, config, "team") == "vision"
    assert chosen_namespace("given", config, "team") == "given"


def test_options_may_come_before_the_command():
    given = ["-n", "apps", "--context=x", "-ojson", "why", "a"]
    assert command_first(given) == ["why", "-n", "apps", "--context=x", "-ojson", "a"]
    assert command_first(["--help"]) == ["--help"]
    assert command_first(["-n"]) == ["-n"]


@pytest.mark.parametrize(
    ("typed", "offered"), [("qu", ["queues"]), ("why pod", ["pod/", "podgroup/"])]
)
def test_shell_completion(typed, offered):
    script = "import sys; sys.argv[0] = 'muster'; from muster.cli.main import main; main()"
    asked = {
        "_MUSTER_COMPLETE": "complete_bash",
        "COMP_WORDS": f"muster {typed}",
        "COMP_CWORD": str(len(typed.split())),
    }
    out = subprocess.check_output([sys.executable, "-c", script], env=os.environ | asked, text=True)
    assert out.split() == offered
