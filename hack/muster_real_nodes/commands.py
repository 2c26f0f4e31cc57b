"""Runs the programs that prepare a cluster, with their output in one log."""

import subprocess
from pathlib import Path

from muster_sandbox.directory import Directory
from muster_sandbox.errors import SandboxError

_LOG = "prepare"


def run(directory: Directory, *command: str | Path, cwd: Path | None = None) -> None:
    words = [str(word) for word in command]
    with directory.log(_LOG).open("a") as log:
        print("+", *words, file=log, flush=True)
        ended = subprocess.run(words, cwd=cwd, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    if ended.returncode:
        raise SandboxError(f"{' '.join(words)} failed. {directory.log_tail(_LOG)}")
