"""Reads the manual's code blocks, and follows a page as its reader would.

A `yaml` block is applied, and an `sh` block is run once. A `console` block holds commands that
change nothing, each of which is repeated until it prints what the page shows.
"""

import os
import re
import subprocess
import sys
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from support.cluster import Cluster

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"

_FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
_TIME = r"\d{4}-\d\d-\d\dT[\d:]{8}Z"
_RACK = r"\br\d\b"
# What differs from run to run. A pod's name ends in five characters, none of them a vowel.
_VARYING = {
    _TIME: "TIME",
    r"-([bcdfghj-np-tv-xz2-9]{5}|[0-9a-f]{12})\b": "-SUFFIX",
    r"\b(\d+[dhms])+\b": "SPAN",
}


@dataclass(frozen=True)
class Block:
    language: str
    text: str


def blocks(page: Path) -> list[Block]:
    return [Block(*found) for found in _FENCED.findall(page.read_text())]


def shows(shown: str, printed: str) -> bool:
    """Whether a page's output is what was printed. On the page, a line `...` is any lines."""
    lines = (r"(.*\n)*" if line == "..." else f"{re.escape(line)}\n" for line in _lines(shown))
    return bool(re.fullmatch("".join(lines), "".join(f"{line}\n" for line in _lines(printed))))


def _lines(output: str) -> list[str]:
    for pattern, name in _VARYING.items():
        output = re.sub(pattern, name, output)
    # Either of two equal racks may be chosen, so they are numbered as they appear.
    racks = list(dict.fromkeys(re.findall(_RACK, output)))
    output = re.sub(_RACK, lambda found: f"RACK{racks.index(found[0])}", output)
    return [" ".join(line.split()) for line in output.splitlines() if line.strip()]


class Reader:
    """A shell in a directory that looks like a clone in which the sandbox is up."""

    def __init__(self, cluster: Cluster, directory: Path, exports: str) -> None:
        self._cluster, self._directory, self._exports = cluster, directory, exports
        (directory / ".sandbox").symlink_to(cluster.sandbox.directory)
        (directory / ".venv").symlink_to(sys.prefix)

    def follow(self, steps: list[Block]) -> None:
        for step in steps:
            if step.language == "yaml":
                tomorrow = f"{datetime.now(UTC) + timedelta(days=1):%FT%TZ}"
                manifests = re.sub(_TIME, tomorrow, step.text)
                self._run_cleanly(f"kubectl apply -f - <<'EOF'\n{manifests}EOF")
            elif step.language == "sh":
                self._run_cleanly(step.text)
            else:
                assert step.language == "console"
                for exchange in re.split(r"^\$ ", step.text, flags=re.MULTILINE)[1:]:
                    self._wait_for(*exchange.split("\n", 1))

    def start(self, script: str) -> subprocess.Popen[str]:
        return subprocess.Popen(
            ["bash", "-ec", self._exports + script],
            cwd=self._directory,
            env=os.environ | {"KUBECACHEDIR": str(self._directory / "cache")},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def _run(self, script: str) -> tuple[int, str]:
        with self.start(script) as shell:
            try:
                printed, _ = shell.communicate(timeout=120)
            finally:
                shell.kill()
        return shell.returncode, printed

    def _run_cleanly(self, script: str) -> None:
        code, printed = self._run(script)
        assert code == 0, f"{script}\n{printed}"
        assert "Warning" not in printed, f"{script}\n{printed}"

    def _wait_for(self, command: str, shown: str) -> None:
        def matches() -> bool:
            _, printed = self._run(command)
            assert shows(shown, printed), f"it printed:\n{printed}"
            return True

        self._cluster.eventually(matches, 60, what=f"`{command}` to print:\n{shown}")
