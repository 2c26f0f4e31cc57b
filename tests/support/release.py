"""Runs what `hack/release` runs, with the tests' own Python."""

import subprocess
import sys
from pathlib import Path

_SCRIPT = Path(__file__).parents[2] / "hack" / "build_release.py"


def build_release(out: Path, *options: str, check: bool = True) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, str(_SCRIPT), f"--out={out}", *options]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert not (check and result.returncode), result.stderr
    return result
